"""Values and texts as columns of JSON."""

from collections.abc import Iterable

import numpy as np
import orjson
import pyarrow as pa

from shardline.formats.cells import BACKSLASH, QUOTE, find_stop
from shardline.jit import Array, at, kernel, put, scratch, text_buffers

_LONGEST_ESCAPE = 6
_ESCAPES = np.array([orjson.dumps(chr(byte))[1:-1] for byte in range(128)], "S8").view(np.int64)


def json_column(values: Iterable[object]) -> pa.Array:
    """Values as a column of JSON texts. None stays null. Whatever JSON has no type for is written as a string."""
    # Decoded at once, since each result of orjson holds on to some kilobytes however short it is.
    texts = [None if value is None else orjson.dumps(value, default=str).decode() for value in values]
    return pa.array(texts, pa.large_string())


@kernel
def _escape(text: Array, u64: Array, offsets: Array, out: Array, out_offsets: Array) -> bool:
    """False if `out` is too small."""
    size = out_offsets[0] = 0
    for row in range(len(offsets) - 1):
        position, stop = offsets[row], offsets[row + 1]
        while position < stop:
            end = find_stop(u64, position, stop, QUOTE, BACKSLASH)
            if size + end - position + _LONGEST_ESCAPE > len(out):
                return False
            for offset in range(end - position):
                put(out, size + offset, at(text, position + offset))
            size, position = size + end - position, end + 1
            escape = at(_ESCAPES, at(text, end)) if end < stop else 0
            while escape:
                put(out, size, escape & 0xFF)
                size, escape = size + 1, escape >> 8
        out_offsets[row + 1] = size
    return True


def json_escaped(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Texts as orjson writes them between their quotes."""
    text, offsets = text_buffers(*pa.chunked_array(column).chunks)
    out, out_offsets = scratch(len(text) * 5 // 4, np.uint8), np.empty_like(offsets)
    while not _escape(text, text.view(np.int64), offsets, out, out_offsets):
        out = scratch(len(text) * _LONGEST_ESCAPE, np.uint8)
    valid = np.packbits(np.asarray(column.is_valid(), bool), bitorder="little")
    return pa.Array.from_buffers(pa.large_string(), len(column), list(map(pa.py_buffer, (valid, out_offsets, out))))
