import random

import pytest
from tokenizers import Tokenizer, normalizers

from tests.fuzz.masking import make_parts
from tests.kinds.masked import SENTENCEPIECE, assert_labelled, definition_for
from tests.support.project import DISTILBERT

NAMES = [DISTILBERT, "google-t5/t5-small", "openai-community/gpt2", *SENTENCEPIECE]
ORDINARY = [
    ["Where is my refund?\n\nAnswer: ", "It is late."],
    ["", "  Indented,\n\ttwice  ", "", " more", "\n"],
    ["Half a wo", "rd, café and Ünïcode"],
    ["No token spells ☃☃", "☃ or {this}, ", "中文 🙂", " but these do"],
    ["<s>[INST] Hi [/INST]", " Hello</s>", "<s>Again [SEP]</s>", "中", "<|im_start|> \n", "yes"],
    ["Only a space", " ", "is trained"],
    [""],
]


@pytest.mark.parametrize("name", NAMES)
def test_ordinary_rows_need_no_offsets(name, monkeypatch):
    monkeypatch.setattr("shardline.kinds.masking.Masker._by_offsets", None)
    assert_labelled(definition_for(name), ORDINARY)


@pytest.mark.parametrize("name", NAMES)
def test_awkward_rows_get_the_labels_of_the_offsets(name):
    rng = random.Random(name)
    assert_labelled(definition_for(name), [row for _ in range(60) for row in make_parts([name], [0], rng)[2]], 1)


def test_a_row_that_is_not_proved_counts_as_the_reference_s():
    rows = [*ORDINARY, ["A trained part that van", "\x00", "ishes"]]
    assert assert_labelled(definition_for(DISTILBERT), rows, by_kernel=True) == {"cpu": len(ORDINARY), "reference": 1}


def test_a_tokenizer_of_no_family_is_labelled_by_its_offsets():
    tokenizer = Tokenizer.from_str(definition_for("split at spaces"))
    tokenizer.normalizer = normalizers.Replace("is", "was")
    assert assert_labelled(tokenizer.to_str(), ORDINARY) == {"reference": len(ORDINARY)}
