"""Values and texts as columns of JSON."""

from collections.abc import Iterable

import numpy as np
import orjson
import pyarrow as pa

from shardline.formats.cells import BACKSLASH, QUOTE, SPACE, find_stop
from shardline.jit import Array, at, copy_bytes, kernel, put, scratch, step, text_buffers, texts_from

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_BY_NUMBER = ord("u")
_LETTERS = np.zeros(256, np.uint8)
"""The letter after the backslash, for each byte that JSON escapes."""
_LETTERS[:SPACE] = _BY_NUMBER
_LETTERS[list(b'"\\\b\f\n\r\t')] = list(b'"\\bfnrt')
_DENSE_BYTES = 32


def json_column(values: Iterable[object]) -> pa.Array:
    """Values as a column of JSON texts. None stays null. Whatever JSON has no type for is written as a string."""
    # Copied at once, since each result of orjson holds on to some kilobytes however short it is.
    data, offsets = bytearray(), [0]
    for value in values:
        if value is not None:
            data += orjson.dumps(value, default=str)
        offsets.append(len(data))
    return texts_from(np.array(offsets), np.frombuffer(data, np.uint8), np.diff(offsets) > 0)


@step
def write_escaped(text: Array, start: int, stop: int, out: Array, size: int) -> int:
    for position in range(start, stop):
        byte = at(text, position)
        letter = at(_LETTERS, byte)
        put(out, size, BACKSLASH)
        size += letter != 0
        put(out, size, letter if letter else byte)
        size += 1
        if letter == _BY_NUMBER:
            for shift in range(12, -1, -4):
                put(out, size, at(_HEX, byte >> shift & 15))
                size += 1
    return size


@kernel
def room_when_escaped(text: Array) -> int:
    room = len(text)
    for position in range(len(text)):
        byte = at(text, position)
        room += (byte == QUOTE) + (byte == BACKSLASH) + 5 * (byte < SPACE)
    return room


@step
def write_long_escaped(text: Array, u64: Array, position: int, stop: int, out: Array, size: int) -> int:
    while position < stop:
        special = find_stop(u64, position, stop, QUOTE, BACKSLASH)
        size = copy_bytes(text, position, special, out, size)
        position = min(special + _DENSE_BYTES, stop)  # escapes come in crowds, as in a cell that is JSON itself
        size = write_escaped(text, special, position, out, size)
    return size


@kernel
def _escape(text: Array, u64: Array, offsets: Array, out: Array, ends: Array) -> None:
    ends[0] = size = 0
    for row in range(len(offsets) - 1):
        ends[row + 1] = size = write_long_escaped(text, u64, offsets[row], offsets[row + 1], out, size)


def json_escaped(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Texts as orjson writes them between their quotes."""
    text, offsets = text_buffers(*pa.chunked_array(column).chunks)
    out, ends = scratch(room_when_escaped(text), np.uint8), np.empty_like(offsets)
    _escape(text, text.view(np.int64), offsets, out, ends)
    return texts_from(ends, out, np.asarray(column.is_valid(), bool))
