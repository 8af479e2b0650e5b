"""Rows of tokens as rectangles. Padding goes by position, not by value, so an end token that also pads is trained."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Batch = dict[str, Any]
"""NumPy arrays and, for packed rows, the longest length as an integer."""
Tokens = Mapping[str, tuple[NDArray[Any], int]]
"""For columns whose rows are equally long: each one's values, end to end, and what it is padded with."""
Bounds = Sequence[tuple[int, int]]
"""Each batch's first row, and the row after its last."""


def width_of(length: int, multiple: int) -> int:
    return -(-max(length, 1) // multiple) * multiple


def padded(tokens: Tokens, lengths: NDArray[Any], bounds: Bounds, multiple: int, mask: str | None) -> list[Batch]:
    """All batches are padded in one array, since a small one costs more in calls to NumPy than in copying."""
    listed = lengths.tolist()
    shapes = [(stop - start, width_of(max(listed[start:stop], default=0), multiple)) for start, stop in bounds]
    sizes, widths = np.array(shapes).T
    runs = np.column_stack([lengths, widths.repeat(sizes) - lengths])
    filled = np.tile([True, False], len(lengths)).repeat(runs.ravel())
    arrays = {}
    for name, (values, padding) in tokens.items():
        arrays[name] = np.full(len(filled), padding, values.dtype)
        arrays[name][filled] = values[: lengths.sum()]
    if mask:
        arrays[mask] = filled.astype(np.int64)
    spans = pairwise(accumulate((sizes * widths).tolist(), initial=0))
    return [
        {name: each[start:stop].reshape(shape) for name, each in arrays.items()}
        for (start, stop), shape in zip(spans, shapes, strict=True)
    ]
