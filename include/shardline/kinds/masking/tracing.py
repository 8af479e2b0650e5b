"""Finds where each token lies by laying its spelling over the text, and so whether it is trained on.

A row is proved if each of its tokens matches where the one before it ended, and the last ends the text.
"""

from typing import NamedTuple

import numpy as np

from shardline.jit import Array, at, first_bytes, kernel, load8, put, read_character, step
from shardline.spec.shard_schema import IGNORED

ADDED, OPENS_WORD, TAKES_SPACES, MAY_LOSE_SPACE, UNKNOWN, UNPLACED = (1 << bit for bit in range(6))
"""A token's traits. It may follow spaces that are in no token, take the spaces after it, or start with a space that
the tokenizer put there. The unknown token has no spelling, and the place of an UNPLACED one is never sure."""
_SPACE = 0x20
_NOWHERE = -1
_BRIEF_BYTES = 15
_MASKS = (np.tri(16, k=-1, dtype=np.uint8) * 0xFF).view(np.int64).reshape(-1)
"""By size, two integers that have all bits of that many bytes set."""


class Spellings(NamedTuple):
    """What each token stands for in a text."""

    u64: Array
    bounds: Array
    traits: Array
    briefs: Array
    """As `briefs_of` gives them."""
    ends_unknown: Array
    """By code point: whether the unknown token stops before it."""
    drops_spaces: bool
    always_prepends: bool
    """A space is put at the start, and after an added token, even where there is one."""


class Parts(NamedTuple):
    """Rows of untrained and trained text in turn."""

    text: Array
    u64: Array
    bounds: Array
    first: Array
    """Each row's first part."""


def briefs_of(data: Array, bounds: Array, traits: Array) -> Array:
    """Two integers for each token: its first bytes, then a byte that has its size and whether it opens a word.

    The size is 0 where that is not all there is to know.
    """
    sizes = np.diff(bounds)
    briefs = np.lib.stride_tricks.sliding_window_view(data, _BRIEF_BYTES + 1)[bounds[:-1]]
    is_plain = (sizes <= _BRIEF_BYTES) & (traits & (ADDED | UNKNOWN | UNPLACED) == 0)
    briefs[:, -1] = np.where(is_plain, sizes << 1 | (traits & OPENS_WORD != 0), 0)
    return briefs.reshape(-1).view(np.int64)


@step
def _label_plain(
    ids: Array, index: int, last: int, parts: Parts, position: int, stop: int, briefs: Array, blank: int, labels: Array
) -> tuple[int, int]:
    """Pass over plain tokens that match within one part, as nearly all do. `blank` is all ones if it is untrained."""
    while index < last:
        token = at(ids, index)
        low, high = at(briefs, 2 * token), at(briefs, 2 * token + 1)
        size, start = high >> 57, position
        if high >> 56 & 1:
            start += at(parts.text, position) == _SPACE
        differing = (load8(parts.u64, start) ^ low) & at(_MASKS, 2 * size)
        differing |= (load8(parts.u64, start + 8) ^ high) & at(_MASKS, 2 * size + 1)
        if differing or not size or start + size > stop:
            break
        put(labels, index, token & ~blank | IGNORED & blank)
        index, position = index + 1, start + size
    return index, position


@step
def _matches(parts: Parts, position: int, stop: int, known: Spellings, start: int, size: int) -> bool:
    if position + size > stop:
        return False
    while size > 8 and load8(parts.u64, position) == load8(known.u64, start):
        position, start, size = position + 8, start + 8, size - 8
    return first_bytes(load8(parts.u64, position) ^ load8(known.u64, start), size) == 0


@step
def _after_spaces(text: Array, position: int, stop: int) -> int:
    while position < stop and (at(text, position) == _SPACE or 0x09 <= at(text, position) <= 0x0D):
        position += 1
    return position


@step
def _end_of_unknown(parts: Parts, position: int, stop: int, known: Spellings, following: int) -> int:
    """An added token that follows may have cut it short, and only the raw text could tell."""
    end, is_added = position, following >= 0 and at(known.traits, following) & ADDED != 0
    while end < stop:
        point, after = read_character(parts.text, end)
        if at(known.ends_unknown, point):
            break
        if is_added:
            start = at(known.bounds, following)
            if _matches(parts, end, stop, known, start, at(known.bounds, following + 1) - start):
                return _NOWHERE
        end = after
    return end if end > position else _NOWHERE


@step
def _label_row(ids: Array, index: int, last: int, parts: Parts, row: int, known: Spellings, labels: Array) -> bool:
    first = part = at(parts.first, row)
    position, stop, before = at(parts.bounds, part), at(parts.bounds, at(parts.first, row + 1)), ADDED
    part_end = position if position == stop else at(parts.bounds, part + 1)
    while index < last:
        token = at(ids, index)
        traits, start = at(known.traits, token), at(known.bounds, token)
        size = at(known.bounds, token + 1) - start
        if traits & OPENS_WORD:
            position = _after_spaces(parts.text, position, stop)
        if position >= stop or traits & UNPLACED:
            return False
        if before & ADDED and traits & MAY_LOSE_SPACE and (known.always_prepends or at(parts.text, position) != _SPACE):
            start, size = start + 1, size - 1
        end = position + size
        if traits & UNKNOWN:
            end = _end_of_unknown(parts, position, stop, known, at(ids, index + 1) if index + 1 < last else _NOWHERE)
        elif not _matches(parts, position, stop, known, start, size):
            return False
        elif traits & TAKES_SPACES:
            end = _after_spaces(parts.text, end, stop)
        if end == _NOWHERE:
            return False

        # A token that is only a prepended space has no size, and goes with the character after it.
        while part_end <= position:
            part += 1
            part_end = at(parts.bounds, part + 1)
        is_trained = (part - first) & 1
        while part_end < end:
            part += 1
            part_end = at(parts.bounds, part + 1)
            is_trained |= (part - first) & (part_end > at(parts.bounds, part))
        put(labels, index, token if is_trained else IGNORED)
        index, position, before = index + 1, end, traits
        if not traits & ADDED:
            blank = ((part - first) & 1) - 1
            index, position = _label_plain(ids, index, last, parts, position, part_end, known.briefs, blank, labels)
    return (_after_spaces(parts.text, position, stop) if known.drops_spaces else position) == stop


@kernel
def label_tokens(
    ids: Array, rows: Array, frame: tuple[int, int], parts: Parts, known: Spellings, labels: Array, proved: Array
) -> None:
    """Clears `proved` for the rows whose labels are not to be used. `frame` counts the special tokens around each."""
    for row in range(len(proved)):
        start, stop = at(rows, row) + frame[0], at(rows, row + 1) - frame[1]
        for index in range(at(rows, row), start):
            put(labels, index, IGNORED)
        for index in range(stop, at(rows, row + 1)):
            put(labels, index, at(ids, index))
        proved[row] = proved[row] and _label_row(ids, start, stop, parts, row, known, labels)
