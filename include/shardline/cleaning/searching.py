"""Finds fixed texts in a column."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.jit import Array


def pattern_of(texts: Iterable[str]) -> str:
    """A pattern of any of these, for Arrow and for `re` alike."""
    return "|".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text) for text in texts)


def contain_any(column: pa.Array | pa.ChunkedArray, texts: Iterable[str]) -> Array:
    return np.asarray(pc.match_substring_regex(column, pattern_of(sorted(texts))).fill_null(False))
