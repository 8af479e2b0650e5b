"""How often a pair of texts is taken for near copies, by the Jaccard similarity of their word pairs."""

import random
import sys

import numpy as np
import pyarrow as pa

from shardline.fingerprints.hashing import buffers_of
from shardline.fingerprints.shingles import signatures_of
from shardline.selection.fates import NEAR_COPY, TEST, TRAIN
from shardline.selection.near_copies import Search, set_aside_near_copies


def pair_of(similarity: float, rng: random.Random, boilerplate: int = 0) -> tuple[str, str]:
    """Two texts with 100 word pairs between them, of which exactly `100 * similarity` are in both."""
    shared = round(100 * similarity)
    start = [f"same{number}" for number in range(boilerplate)] + _words(shared - boilerplate, rng)
    own = (100 - shared) // 2 - 1
    return " ".join(start + _words(own, rng)), " ".join(start + _words(own, rng))


def _words(count: int, rng: random.Random) -> list[str]:
    return [f"{rng.getrandbits(40):x}" for _ in range(count)]


def found_among(earlier: list[str], later: list[str]) -> float:
    """The share of the later texts, all in test, that are set aside for the earlier ones, all in train."""
    signatures = signatures_of([buffers_of(pa.array(earlier + later))])
    fates = np.array([TRAIN] * len(earlier) + [TEST] * len(later), np.uint8)
    classes = np.zeros(len(fates), np.int32)
    set_aside_near_copies(Search(signatures, signatures.view(np.int64), fates, classes, True, False), 0, 1)
    return np.count_nonzero(fates == NEAR_COPY) / len(later)


def found_share(similarity: float, pairs: int, boilerplate: int = 0) -> float:
    rng = random.Random(0)
    earlier, later = zip(*(pair_of(similarity, rng, boilerplate) for _ in range(pairs)), strict=True)
    return found_among(list(earlier), list(later))


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    for jaccard in (0.5, 0.6, 0.7, 0.8, 0.86, 0.9, 0.96):
        print(f"Jaccard {jaccard:.2f}: {found_share(jaccard, count):.3%}")
    print(f"Jaccard 0.90, with 65 words common to all rows: {found_share(0.9, count, 65):.3%}")
