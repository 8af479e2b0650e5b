import json

import pytest

from shardline.tokenization.reference import Framing
from shardline.tokenization.tables import NoKernel, tables_for
from tests.tokenization.held_to_reference import MARKING_STYLES, assert_exact, definition_of, encoder_for


@pytest.mark.parametrize("name", MARKING_STYLES)
def test_text_after_added_tokens_stays_with_the_kernel(name):
    starts = ["", " ", "  ", "▁", "\n", "\n\n", "<unused2499>"]
    rows = [f"{first}{token}{second}Hello the</s>" for first in starts for second in starts for token in ("", "</s>")]
    encoder = encoder_for(definition_of(name), Framing(parse_special_tokens=True))
    assert_exact(encoder, rows * 2)
    assert encoder.rows_by_engine == {"cpu": 2 * len(rows)}


def test_a_character_with_no_token_and_no_bytes_goes_to_the_reference():
    structure = json.loads(definition_of("Mistral style"))
    del structure["model"]["vocab"]["<0xEA>"]
    encoder = encoder_for(json.dumps(structure))
    assert_exact(encoder, ["a\ua000b", "a\ub000b"])
    assert encoder.rows_by_engine == {"cpu": 1, "reference": 1}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda structure: structure.update(normalizer={"type": "NFKC"}), "does more than mark spaces"),
        (lambda structure: structure.update(pre_tokenizer={"type": "Whitespace"}), "pre-tokenizer"),
        (lambda structure: structure["model"].update(ignore_merges=True), "skips the merges"),
        (lambda structure: [each.update(normalized=True) for each in structure["added_tokens"]], "after normalizing"),
    ],
)
def test_other_shapes_have_no_kernel(change, reason):
    structure = json.loads(definition_of("Llama 2 style"))
    change(structure)
    with pytest.raises(NoKernel, match=reason):
        tables_for(json.dumps(structure), False)
