import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline.tokenization.reference import Framing
from tests.support.project import auto_tokenizer, make_rows, slow
from tests.tokenization.held_to_reference import (
    MARKING_STYLES,
    STYLES,
    assert_exact,
    definition_of,
    encoder_for,
    every_code_point,
    table_of,
    texts,
)

PUBLISHED = [
    "openai-community/gpt2",
    "google-t5/t5-small",
    *slow("HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/roberta-base"),
    *slow("answerdotai/ModernBERT-base", "FacebookAI/xlm-roberta-base"),
]
each_tokenizer = pytest.mark.parametrize("name", [*PUBLISHED, *STYLES, *MARKING_STYLES])


@pytest.mark.parametrize("name", PUBLISHED)
@given(rows=st.lists(texts, min_size=1, max_size=6), max_length=st.sampled_from([6, 512]))
def test_ids_equal_auto_tokenizer(name, rows, max_length):
    encoder = encoder_for(definition_of(name), Framing(max_length=max_length))
    expected = auto_tokenizer(name)(rows, truncation=True, max_length=max_length, split_special_tokens=True)
    assert encoder.encode_unchecked(table_of(rows))["input_ids"].to_pylist() == expected["input_ids"]


@each_tokenizer
@settings(max_examples=50)
@given(pairs=st.lists(st.tuples(texts, texts), min_size=1, max_size=6))
def test_pairs_with_special_tokens_parsed(name, pairs):
    framing = Framing(texts=2, max_length=61, parse_special_tokens=True, token_types=True)
    assert_exact(encoder_for(definition_of(name), framing), *zip(*pairs, strict=True))


@each_tokenizer
def test_every_turn_of_the_patterns(name):
    rng, parts = random.Random(0), [*"aSs1'!  \t\n\r\xa0é٣ſ/.▁中ぁ゛゙\u3040\u0301\x00", "re", "LL", "the", "[unused1]"]
    assert_exact(
        encoder_for(definition_of(name)), ["".join(rng.choices(parts, k=rng.randint(0, 9))) for _ in range(20_000)]
    )


@each_tokenizer
@pytest.mark.slow
def test_every_code_point(name):
    assert_exact(encoder_for(definition_of(name)), every_code_point("e{}1{}!{} {}'{}"))


@each_tokenizer
def test_ordinary_text_and_very_long_words_stay_with_the_kernel(name):
    rows = [row["text"] for row in make_rows(20)] + ["東京に行く", "Привет, мир", "if x:\n    y = f(1)", "ab" * 20_000]
    encoder = encoder_for(definition_of(name), Framing(max_length=1 << 20))
    assert_exact(encoder, rows)
    assert encoder.rows_by_engine == {"cpu": len(rows)}


@pytest.mark.parametrize("name", ["openai-community/gpt2", *STYLES, *MARKING_STYLES])
def test_a_remembered_run_is_not_used_where_what_follows_cuts_it_otherwise(name):
    runs = [
        "a\n\n",
        "\n\n",
        "a\xa0",
        "\u3000",
        "a.\n",
        " ",
        "a'",
        "a's",
        "1",
        "!\r\n",
        "\t",
        "a.",
        "a▁",
        "Z",
        "a\xa0\xa0",
        ".\n  ",
    ]
    rows = [
        before + run + after
        for run in runs
        for before in ("", "b ")
        for after in ("", " ", " b", "  b", " \n", " 1", "b", " bc", " 12", " 中", "..", "'s", "\n/")
    ]
    assert_exact(encoder_for(definition_of(name)), rows + rows[::-1])
