import hashlib

import numpy as np
import pyarrow as pa
import pytest

from shardline.fingerprints.characters import folding
from shardline.fingerprints.hashing import buffers_of, exact_hashes, folded_hashes
from shardline.fingerprints.shingles import ngrams_of, signatures_of


def hashes(function, *columns):
    return function([buffers_of(pa.array(column)) for column in columns])


def test_exact_hashes_are_murmur3():
    found = hashes(exact_hashes, ["hello", "The quick brown fox jumps over the lazy dog"]).astype("u8").tolist()
    assert found == [[0xCBD8A7B341BD9B02, 0x5B1E906A48AE1D19], [0xE34BBC7BBC071B6C, 0x7A433CA9C49A9347]]


def test_where_a_pair_is_divided_matters():
    assert len(set(hashes(folded_hashes, ["ab", "a", "", "c"], ["c", "bc", "abc", "ab"]))) == 4


# The values below are those of Python 3.11, whose Unicode is 14. Published splits rest on them.


@pytest.mark.parametrize(
    ("text", "folded", "first_band"),
    [
        ("Hello,  WORLD", 0xF78AA82EE5CAA0DB, 0x7074FD20),
        ("Stra\xdfe \ufb01n \u2460", 0x68B6816B640F2BC3, 0x5E498419),
        ("東京は晴れ", 0x2EEEC459FB13F37C, 0x2A4D5A06),
        ("a\U0001e030b c", 0x56271B073BA29C11, 0xA851DA63),  # since Unicode 15, a form of a Cyrillic letter
        ("\ua7cb\u0264 \U00010d50", 0xB9B3EA664E96410A, 0x0A3F7FA6),  # since 16, capitals
        ("\U0001ccd6\U0001ccf0 \U00031350\U00031351 \U00011f04 z", 0x7B93916C9CBDF240, 0xE6066909),
    ],
)
def test_fingerprints_do_not_follow_the_interpreters_unicode(text, folded, first_band):
    assert hashes(folded_hashes, [text]).astype("u8")[0] == folded
    assert hashes(signatures_of, [text])[0, 0] == first_band


def test_every_character_keeps_its_fingerprints():
    starts = [start for start in range(0, 0x110000, 16) if not 0xD800 <= start < 0xE000]
    column = buffers_of(pa.array(["x" + "".join(map(chr, range(start, start + 16))) + "y" for start in starts]))
    found = folded_hashes([column]), signatures_of([column]), ngrams_of(column, 2)[0], np.concat(folding())
    digests = [hashlib.sha256(array).hexdigest()[:16] for array in found]
    assert digests == ["20dbbe632e344b98", "00e2fed7899558b7", "bb2d762933f4cd2d", "d3dcb91e5b887849"]
