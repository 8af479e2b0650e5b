import random

import numpy as np
import pytest

from benchmarks.near_copies import found_among, found_share
from shardline.fingerprints.schema import BANDS
from shardline.selection.fates import NEAR_COPY, TEST, VALIDATION
from shardline.selection.near_copies import Search, set_aside_near_copies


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


def test_a_given_row_that_repeats_within_its_split_is_still_compared_with_the_others():
    signatures = np.zeros((3, BANDS), np.uint32)
    # Both are near the last row and not near each other, and the second shares only the first band with it.
    signatures[0, 1:], signatures[1, 1:] = 0x01, 0x10
    fates = np.array([TEST, VALIDATION, TEST], np.uint8)
    set_aside_near_copies(Search(signatures, signatures.view(np.int64), fates, np.zeros(3, np.int32), True, True), 3, 1)
    assert fates.tolist() == [TEST, VALIDATION, NEAR_COPY]


def test_wide_digits_among_unspaced_letters_are_like_plain_ones():
    assert found_among(["3月17日に届いた"], ["３月１７日に届いた"]) == 1


@pytest.mark.parametrize(("differences", "fate"), [(24, NEAR_COPY), (25, TEST)])
def test_a_near_copy_differs_in_at_most_24_minima(differences, fate):
    signatures, fates = np.zeros((2, BANDS), np.uint32), np.array([VALIDATION, TEST], np.uint8)
    signatures[1, :3], signatures[1, 3] = 0x11111111, differences - 24
    set_aside_near_copies(
        Search(signatures, signatures.view(np.int64), fates, np.zeros(2, np.int32), True, False), 0, 1
    )
    assert fates.tolist() == [VALIDATION, fate]
