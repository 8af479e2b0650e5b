"""Finds fixed texts in a column."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.jit import Array

_FEW_BYTES = 8
"""A pass for each of more would take longer than the pattern."""


def pattern_of(texts: Iterable[str]) -> str:
    """A pattern of any of these, for Arrow and for `re` alike."""
    return "|".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text) for text in texts)


def contain_any(column: pa.Array, texts: Collection[str]) -> Array:
    """Of large strings. The pattern is tried only on those that have the first two bytes of one of the texts."""
    found = _may_contain(column, {text.encode()[:2] for text in texts})
    found[found] = pc.match_substring_regex(column.filter(found), pattern_of(sorted(texts))).fill_null(False)
    return found


def _may_contain(column: pa.Array, starts: set[bytes]) -> Array:
    _, offsets, data = column.buffers()
    firsts = {start[0] for start in starts}
    if not data or len(firsts) > _FEW_BYTES:
        return np.full(len(column), bool(data))
    bounds = np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1]
    text, found = np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], np.zeros(len(column), bool)
    for first in firsts:
        places, seconds = np.flatnonzero(text == first), [start[1:] for start in starts if start[0] == first]
        if all(seconds):
            places = places[np.isin(text.take(places + 1, mode="clip"), list(b"".join(seconds)))]
        found[np.searchsorted(bounds, places + bounds[0], side="right") - 1] = True
    return found
