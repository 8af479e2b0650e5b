import random

import pytest

from benchmarks.near_copies import found_among, found_share


def test_recall_at_a_similarity_of_nine_tenths():
    assert found_share(0.9, 10_000) >= 0.999


def test_texts_that_are_half_alike_are_left():
    assert found_share(0.5, 5000) == 0


@pytest.mark.parametrize("letters", [range(0x4E00, 0x4F00), range(0xE01, 0xE2F)], ids=["Chinese", "Thai"])
def test_scripts_with_no_spaces(letters):
    rng = random.Random(0)
    texts = ["".join(map(chr, rng.choices(letters, k=200))) for _ in range(200)]
    assert found_among(texts[:100], [text[:90] + text[91:] for text in texts[:100]]) == 1
    assert found_among(texts[:100], texts[100:]) == 0


def test_case_punctuation_and_composition_are_ignored_but_symbols_alone_are_not_all_alike():
    assert found_among(["Where is my café card?", "🙂"], ["where IS my cafe\u0301, card", "🙂", "😡", "!!"]) == 0.5


def test_every_copy_of_a_template_is_found():
    template = " ".join(f"word{number}" for number in range(80))
    assert found_among([f"{template} {n}" for n in range(20_000)], [f"{template} x{n}" for n in range(20_000)]) == 1
