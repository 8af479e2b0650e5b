"""How fingerprints see each character: with its case, compatibility form and kind of space folded away.

Fingerprints decide splits, so this follows Unicode 14 for ever, whichever version the interpreter has. A character
that was assigned later is a symbol that stands for itself.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shardline.jit import Array

SPACE, MARK, LETTER, UNSPACED = range(4)
"""Kinds of character. MARK is punctuation and symbols; UNSPACED is a letter of a script written without spaces."""

KIND_SHIFT = 21
POINT_MASK = (1 << KIND_SHIFT) - 1


class Folding(NamedTuple):
    """Code point `n` becomes `folded[at[n] : at[n + 1]]`, each a code point below its kind."""

    folded: Array
    at: Array


@cache
def folding() -> Folding:
    with np.load(Path(__file__).with_name("unicode14.npz")) as stored:
        kinds, changed, lengths, forms = (stored[name] for name in ("kinds", "changed", "lengths", "forms"))
    itself = kinds.astype(np.int32) << KIND_SHIFT | np.arange(len(kinds), dtype=np.int32)
    sizes = np.ones(len(kinds), np.int32)
    sizes[changed] = lengths
    at = np.cumulative_sum(sizes, dtype=np.int32, include_initial=True)
    folded = itself.repeat(sizes)
    room_before = at[changed] - np.cumulative_sum(lengths, dtype=np.int32, include_initial=True)[:-1]
    folded[room_before.repeat(lengths) + np.arange(len(forms))] = itself[forms]
    return Folding(folded, at)
