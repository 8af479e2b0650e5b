"""Seeded orders that are the same in every release, which NumPy's generators do not promise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def seeded(keys: NDArray[Any], seed: int) -> NDArray[np.uint64]:
    """Scramble 64-bit keys by SplitMix64."""
    mixed = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % (1 << 64))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed


def shuffled(count: int, seed: int) -> NDArray[np.intp]:
    return np.argsort(seeded(np.arange(count), seed))
