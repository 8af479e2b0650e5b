import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline.tokenization.reference import Framing
from shardline.tokenization.tables import NoKernel, tables_for
from tests.support.project import DISTILBERT, auto_tokenizer, make_rows, slow
from tests.tokenization.held_to_reference import (
    assert_exact,
    definition_of,
    encoder_for,
    every_code_point,
    table_of,
    texts,
)

each_bert = pytest.mark.parametrize(
    "name", [DISTILBERT, *slow("google-bert/bert-base-cased", "google-bert/bert-base-multilingual-cased")]
)


@each_bert
@settings(max_examples=150)
@given(rows=st.lists(texts, min_size=1, max_size=6), max_length=st.sampled_from([5, 16, 512]))
def test_ids_equal_auto_tokenizer(name, rows, max_length):
    encoder = encoder_for(definition_of(name), Framing(max_length=max_length))
    expected = auto_tokenizer(name)(rows, truncation=True, max_length=max_length, split_special_tokens=True)
    assert encoder.encode_unchecked(table_of(rows))["input_ids"].to_pylist() == expected["input_ids"]


@each_bert
@given(pairs=st.lists(st.tuples(texts, texts), min_size=1, max_size=4), max_length=st.sampled_from([8, 15, 64]))
def test_pairs_are_cut_and_typed_as_the_reference_does(name, pairs, max_length):
    framing = Framing(texts=2, max_length=max_length, token_types=True)
    assert_exact(encoder_for(definition_of(name), framing), *zip(*pairs, strict=True))


@pytest.mark.parametrize("max_length", [9, 10])
def test_every_pair_of_lengths(max_length):
    lengths = [(first, second) for first in range(16) for second in range(16)]
    encoder = encoder_for(definition_of(DISTILBERT), Framing(texts=2, max_length=max_length, token_types=True))
    assert_exact(encoder, ["a " * first for first, _ in lengths], ["b " * second for _, second in lengths])


@each_bert
def test_every_code_point(name):
    assert_exact(encoder_for(definition_of(name)), every_code_point("a{}b {}"))


def test_ordinary_text_is_not_left_to_the_reference():
    encoder = encoder_for(definition_of(DISTILBERT), Framing(max_length=99))
    encoder.encode(table_of([row["text"] for row in make_rows(50)] + ["東京 Москва naïve 🙂", "a\U0001d165"]))
    assert encoder.rows_by_engine == {"cpu": 51, "reference": 1}


def test_the_kernel_is_chosen_by_structure():
    structure = json.loads(definition_of(DISTILBERT)) | {"pre_tokenizer": {"type": "Whitespace"}}
    with pytest.raises(NoKernel, match="pre-tokenizer"):
        tables_for(json.dumps(structure), False)
