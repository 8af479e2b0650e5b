"""Truncation and special tokens: from each text's ids to finished rows. Always on the CPU."""

from typing import NamedTuple

from shardline.jit import Array, at, kernel, put, step
from shardline.tokenization.kernels.layout import REFUSED

FIRST_TEXT, SECOND_TEXT = -1, -2


class Template(NamedTuple):
    """A finished row, slot by slot: a special token's id, FIRST_TEXT or SECOND_TEXT, and the slot's type id."""

    slots: Array
    types: Array
    specials: int
    budget: int
    """How many ids of text a row may have."""


class Pieces(NamedTuple):
    """What an engine gives. Text `n` is the pieces from `first[n]` to `first[n + 1]`."""

    ids: Array
    starts: Array
    counts: Array
    first: Array


@step
def _length(pieces: Pieces, text: int) -> int:
    length = 0
    for piece in range(pieces.first[text], pieces.first[text + 1]):
        if pieces.counts[piece] == REFUSED:
            return REFUSED
        length += pieces.counts[piece]
    return length


@step
def _share_budget(first: int, second: int, budget: int) -> tuple[int, int]:
    """The reference's `longest_first`: the longer text gives way, down to half."""
    if first + second <= budget:
        return first, second
    shorter = min(first, second, budget // 2)
    return (budget - shorter, shorter) if first > second else (shorter, budget - shorter)


@kernel
def measure_rows(pieces: Pieces, template: Template, kept: Array, offsets: Array) -> None:
    """Fill in how many ids each text keeps, and the rows' offsets. A refused row is left empty."""
    rows = len(offsets) - 1
    offsets[0] = 0
    for row in range(rows):
        first = _length(pieces, row)
        second = _length(pieces, rows + row) if len(pieces.first) > rows + 1 else 0
        if first == REFUSED or second == REFUSED:
            kept[row, 0] = REFUSED
            offsets[row + 1] = offsets[row]
        else:
            kept[row, 0], kept[row, 1] = _share_budget(first, second, template.budget)
            offsets[row + 1] = offsets[row] + kept[row, 0] + kept[row, 1] + template.specials


@step
def _copy_text(pieces: Pieces, text: int, count: int, out: Array, size: int) -> int:
    end, piece = size + count, pieces.first[text]
    while size < end:
        start, taken = pieces.starts[piece], min(pieces.counts[piece], end - size)
        for offset in range(taken):
            put(out, size + offset, at(pieces.ids, start + offset))
        size, piece = size + taken, piece + 1
    return size


@kernel
def fill_rows(pieces: Pieces, template: Template, kept: Array, ids: Array, types: Array) -> None:
    """Write the rows that `measure_rows` measured. `types` may be empty."""
    size, rows = 0, len(kept)
    for row in range(rows):
        if kept[row, 0] == REFUSED:
            continue
        for number, slot in enumerate(template.slots):
            start = size
            if slot >= 0:
                put(ids, size, slot)
                size += 1
            else:
                side = 0 if slot == FIRST_TEXT else 1
                size = _copy_text(pieces, side * rows + row, kept[row, side], ids, size)
            for position in range(start, min(size, len(types))):
                put(types, position, template.types[number])
