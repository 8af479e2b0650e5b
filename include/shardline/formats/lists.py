"""Cells that are flat lists, to Arrow's lists and back, with no object for each item."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.formats.cells import BACKSLASH, QUOTE, SPACE, find_stop, read_json_character, write_character
from shardline.formats.json_text import room_when_escaped, write_escaped
from shardline.jit import (
    Array,
    at,
    copy_bytes,
    kernel,
    lowest_bit,
    places_of,
    plus,
    put,
    scratch,
    step,
    text_buffers,
    texts_from,
)

READ, UNREAD, HALF_CHARACTER = 0, -1, -2
_OPEN, _CLOSE, _COMMA, _APOSTROPHE, _MINUS = b"[],'-"


class ReadLists(NamedTuple):
    lists: pa.LargeListArray
    """Of texts. Null unless the cell was READ."""
    outcomes: Array


@step
def _after_spaces(text: Array, position: int, stop: int) -> int:
    while position < stop and at(text, position) <= SPACE:
        position += 1
    return position


@step
def _read_quoted(text: Array, position: int, stop: int, out: Array, size: int) -> tuple[int, int]:
    """The position after the item, or why there is none, and the new size of `out`."""
    quote, position = at(text, position), position + 1
    while position < stop and at(text, position) != quote:
        byte = at(text, position)
        if byte != BACKSLASH or at(text, position + 1) == _APOSTROPHE:
            position += byte == BACKSLASH
            put(out, size, at(text, position))
            position, size = position + 1, size + 1
            continue
        point, position = read_json_character(text, position)
        if point < 0 or 0xD800 <= point < 0xE000:
            return UNREAD if point < 0 else HALF_CHARACTER, size
        size = write_character(out, size, point)
    return position + 1 if position < stop else UNREAD, size


@step
def _read_integer(text: Array, position: int, stop: int, out: Array, size: int) -> tuple[int, int]:
    first = position + (at(text, position) == _MINUS)
    while position < stop and (position < first or 0x30 <= at(text, position) <= 0x39):
        put(out, size, at(text, position))
        position, size = position + 1, size + 1
    return position if position > first else UNREAD, size


@step
def _take_lowest(bits: int) -> tuple[int, int]:
    return lowest_bit(bits), bits & plus(bits, -1)


@step
def _read_usual(
    text: Array, u64: Array, position: int, stop: int, out: Array, ends: Array, count: int
) -> tuple[int, int]:
    """From a quote, appends items that have no escape and are followed by a comma and the same quote.

    Returns where the next item starts, and the new count. Finding 64 bytes' quotes at once spares a branch a byte.
    """
    quote, size = at(text, position), at(ends, count)
    while True:
        limit = min(lowest_bit(places_of(u64, position, BACKSLASH, BACKSLASH)), stop - position)
        opening, quotes = _take_lowest(places_of(u64, position, quote, quote))
        while True:
            closing, quotes = _take_lowest(quotes)
            following, quotes = _take_lowest(quotes)
            if following >= limit or at(text, position + closing + 1) != _COMMA:
                break
            if following != closing + 2 + (at(text, position + closing + 2) == SPACE):
                break
            size = copy_bytes(text, position + opening + 1, position + closing, out, size)
            count, opening = count + 1, following
            put(ends, count, size)
        if not opening:
            return position, count
        position += opening


@step
def _read_list(text: Array, u64: Array, position: int, stop: int, out: Array, ends: Array, count: int) -> int:
    """Appends a cell's items to the `count` that there are. Returns their new count, or why it cannot."""
    position, size = _after_spaces(text, position, stop), at(ends, count)
    if position == stop or at(text, position) != _OPEN:
        return UNREAD
    position = _after_spaces(text, position + 1, stop)
    while position < stop and at(text, position) != _CLOSE:
        if at(text, position) in (QUOTE, _APOSTROPHE):
            position, count = _read_usual(text, u64, position, stop, out, ends, count)
            end, size = _read_quoted(text, position, stop, out, at(ends, count))
        else:
            end, size = _read_integer(text, position, stop, out, size)
        if end < 0:
            return end
        count += 1
        put(ends, count, size)
        position = _after_spaces(text, end + (at(text, end) == _COMMA), stop)
        if position == end and at(text, end) != _CLOSE:
            return UNREAD
    return count if position < stop and _after_spaces(text, position + 1, stop) == stop else UNREAD


@kernel
def _read_lists(
    text: Array, u64: Array, offsets: Array, out: Array, ends: Array, bounds: Array, outcomes: Array
) -> None:
    ends[0] = bounds[0] = 0
    for row in range(len(outcomes)):
        count = _read_list(text, u64, offsets[row], offsets[row + 1], out, ends, bounds[row])
        outcomes[row], bounds[row + 1] = min(count, READ), max(count, bounds[row])


def read_lists(cells: pa.Array) -> ReadLists:
    """Reads lists of strings and integers as JSON, Python and NumPy usually write them."""
    text, offsets = text_buffers(cells)
    out, ends = scratch(len(text), np.uint8), scratch(len(text) // 2, np.int64)
    bounds, outcomes = np.empty(len(cells) + 1, np.int64), np.empty(len(cells), np.int8)
    _read_lists(text, text.view(np.int64), offsets, out, ends, bounds, outcomes)
    outcomes[np.asarray(cells.is_null())] = UNREAD
    items = texts_from(ends[: bounds[-1] + 1], out)
    return ReadLists(pa.LargeListArray.from_arrays(bounds, items, mask=pa.array(outcomes != READ)), outcomes)


@kernel
def _write_lists(text: Array, u64: Array, offsets: Array, bounds: Array, out: Array, ends: Array) -> None:
    ends[0] = size = plain_until = 0
    for row in range(len(bounds) - 1):
        put(out, size, _OPEN)
        size += 1
        for item in range(bounds[row], bounds[row + 1]):
            put(out, size, QUOTE)
            start, stop = at(offsets, item), at(offsets, item + 1)
            if stop <= plain_until:
                size = copy_bytes(text, start, stop, out, size + 1)
            else:
                size = write_escaped(text, start, stop, out, size + 1)
                plain_until = find_stop(u64, stop, offsets[-1], QUOTE, BACKSLASH)
            put(out, size, QUOTE)
            put(out, size + 1, _COMMA)
            size += 2
        size -= bounds[row] < bounds[row + 1]
        put(out, size, _CLOSE)
        ends[row + 1] = size = size + 1


def is_flat_list(values: pa.Array) -> bool:
    """Whether `as_json` takes these."""
    if not (pa.types.is_list(values.type) or pa.types.is_large_list(values.type)) or values.flatten().null_count:
        return False
    return values.type.value_type in (pa.string(), pa.large_string()) or pa.types.is_integer(values.type.value_type)


def as_json(lists: pa.Array) -> pa.Array:
    """Lists of texts or of integers, none of them null, as orjson would write them. A null list stays null."""
    if pa.types.is_integer(lists.type.value_type):
        opening, comma, closing, nothing = pa.array(["[", ",", "]", ""], pa.large_string())
        numbers = pc.binary_join(with_items(lists, lists.flatten().cast(pa.large_string())), comma)
        return pc.binary_join_element_wise(opening, numbers, closing, nothing)
    text, offsets = text_buffers(lists.flatten())
    out = scratch(room_when_escaped(text) + 3 * len(offsets) + 2 * len(lists), np.uint8)
    _write_lists(text, text.view(np.int64), offsets, bounds_of(lists), out, ends := np.empty(len(lists) + 1, np.int64))
    return texts_from(ends, out, np.asarray(lists.is_valid()))


@kernel
def _join_by_spaces(text: Array, offsets: Array, bounds: Array, out: Array, ends: Array) -> None:
    ends[0] = size = 0
    for row in range(len(bounds) - 1):
        for item in range(bounds[row], bounds[row + 1]):
            size = copy_bytes(text, at(offsets, item), at(offsets, item + 1), out, size) + 1
            put(out, size - 1, SPACE)
        ends[row + 1] = size = size - (bounds[row] < bounds[row + 1])


def joined_by_spaces(lists: pa.Array) -> pa.Array:
    """What Arrow's `binary_join` gives for lists of texts, none of them null, but faster for short ones."""
    text, offsets = text_buffers(lists.flatten())
    out, ends = scratch(len(text) + len(offsets), np.uint8), np.empty(len(lists) + 1, np.int64)
    _join_by_spaces(text, offsets, bounds_of(lists), out, ends)
    return texts_from(ends, out, np.asarray(lists.is_valid()))


def bounds_of(lists: pa.Array) -> Array:
    """Where each list starts among the flattened items, and where the last one ends."""
    return np.cumulative_sum(lists.value_lengths().fill_null(0).to_numpy(), dtype=np.int64, include_initial=True)


def with_items(lists: pa.Array, items: pa.Array) -> pa.LargeListArray:
    """The same lists, with these in place of their flattened items."""
    return pa.LargeListArray.from_arrays(bounds_of(lists), items, mask=lists.is_null())
