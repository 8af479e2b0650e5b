"""Arrow's text as arrays that kernels can read."""

from typing import Any

import numpy as np
import pyarrow as pa

from shardline.jit.compiling import Array

PADDING = 96
"""Kernels read many bytes at once, up to this far past the last byte of text."""


def scratch(count: int, dtype: type[np.generic]) -> Array:
    """An uninitialized array from Arrow's pool, which reuses pages where NumPy would fault in new ones."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def padded(*parts: Any, into: Array | None = None) -> Array:
    """The parts joined in a buffer that can be viewed as int64 and read past its end."""
    size = sum(map(len, parts))
    joined = scratch((size + PADDING) & ~7, np.uint8) if into is None else into[: (size + PADDING) & ~7]
    np.concatenate([np.frombuffer(part, np.uint8) for part in (b"", *parts)], out=joined[:size])
    joined[size:] = 0
    return joined


def text_buffers(*arrays: pa.Array, into: Array | None = None) -> tuple[Array, Array]:
    """The padded bytes of some string arrays, end to end, and the int64 offsets of their rows."""
    parts, offsets, rows = [], scratch(sum(map(len, arrays)) + 1, np.int64), 0
    offsets[0] = 0
    for array in filter(len, (array.cast(pa.large_string()) for array in arrays)):
        _, bounds, data = array.buffers()
        bounds = np.frombuffer(bounds, np.int64)[array.offset : array.offset + len(array) + 1]
        parts.append(data[bounds[0] : bounds[-1]] if data else b"")
        np.add(bounds[1:], offsets[rows] - bounds[0], out=offsets[rows + 1 : rows + 1 + len(array)])
        rows += len(array)
    return padded(*parts, into=into), offsets


def texts_from(offsets: Array, data: Array, valid: Array | None = None) -> pa.Array:
    """What a kernel wrote, as a string array."""
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(data[: offsets[-1]])]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
