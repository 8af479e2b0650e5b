"""Parquet's hybrid of runs and packed bits, and the dictionary of a column of integers."""

import numpy as np

from shardline.jit import Array, at, kernel, put, scratch, step

_GROUP = 8
"""Packed values come in groups of this many."""
_MOST_BYTES_A_RUN = 10


@step
def _write_varint(out: Array, size: int, number: int) -> int:
    while number >= 0x80:
        put(out, size, number & 0x7F | 0x80)
        size, number = size + 1, number >> 7
    put(out, size, number)
    return size + 1


@step
def _write_bytes(out: Array, size: int, value: int, count: int) -> int:
    for offset in range(count):
        put(out, size + offset, value >> 8 * offset & 0xFF)
    return size + count


@step
def _write_run(out: Array, size: int, value: int, count: int, width: int) -> int:
    return _write_bytes(out, _write_varint(out, size, count << 1), value, width + 7 >> 3) if count else size


@step
def _write_packed(out: Array, size: int, values: Array, start: int, stop: int, width: int) -> int:
    if start == stop:
        return size
    size = _write_varint(out, size, (stop - start) // _GROUP << 1 | 1)
    bits = filled = 0
    for index in range(start, stop):
        bits, filled = bits | at(values, index) << filled, filled + width
        _write_bytes(out, size, bits, 4)  # more than is whole, to spare a branch that is hard to predict
        size, bits, filled = size + (filled >> 3), bits >> (filled & ~7), filled & 7
    return size


@kernel
def _write_levels(levels: Array, counts: Array, out: Array) -> int:
    size = level = count = 0
    for index in range(len(counts)):
        if at(counts, index) and at(levels, index) != level:
            size, level, count = _write_run(out, size, level, count, 1), at(levels, index), 0
        count += at(counts, index)
    return _write_run(out, size, level, count, 1)


def encode_levels(levels: Array, counts: Array) -> bytes:
    """Each level so many times, after their size in bytes."""
    out = scratch(_MOST_BYTES_A_RUN * len(counts), np.uint8)
    size = _write_levels(levels.astype(np.int8), counts.astype(np.int64), out)
    return size.to_bytes(4, "little") + out[:size].tobytes()


@kernel
def _write_indices(
    values: Array, least: int, places: Array, dictionary: Array, indices: Array, out: Array
) -> tuple[int, int]:
    """Returns the sizes of the dictionary and of `out`. `places` and the spare end of `indices` come zeroed."""
    entries = 0
    for index in range(len(values)):
        slot = at(values, index) - least
        if not at(places, slot):
            put(dictionary, entries, at(values, index))
            entries += 1
            put(places, slot, entries)
        put(indices, index, at(places, slot) - 1)
    width = 1
    while entries > 1 << width:
        width += 1
    put(out, 0, width)
    size, written, position = 1, 0, 0
    while position < len(values):
        end = position + 1
        while end < len(values) and at(indices, end) == at(indices, position):
            end += 1
        if end - position < _GROUP:
            position += _GROUP
            continue
        size = _write_packed(out, size, indices, written, position, width)
        size = _write_run(out, size, at(indices, position), end - position, width)
        written = position = end
    return entries, _write_packed(out, size, indices, written, position, width)


WIDEST_RANGE = 1 << 22
"""Of the values that `encode_indices` takes, so that an index and 7 more bits fit in 4 bytes."""


def encode_indices(values: Array, least: int, most: int) -> tuple[Array, Array]:
    """The distinct values, and the bytes of each value's index among them."""
    places, dictionary = np.zeros(most - least + 1, np.int32), np.empty(most - least + 1, np.int32)
    indices, out = scratch(len(values) + _GROUP, np.int32), scratch(4 * len(values) + 64, np.uint8)
    indices[len(values) :] = 0
    values = values.astype(np.int32, copy=False).view()
    values.flags.writeable = False  # as Arrow's are, so that one kernel serves both
    entries, size = _write_indices(values, least, places, dictionary, indices, out)
    return dictionary[:entries], out[:size].copy()
