"""Byte-level BPE: merge the pair of lowest rank, leftmost first, until none is left.

The pairs' ranks are the leaves of a tournament tree, so a word of n bytes takes n log n steps however long it is.
"""

from shardline.jit import Array, at, put, step
from shardline.tokenization.kernels.layout import NO_LINK, REFUSED, WORD_ROOT, Tables, Work, follow, longest_token, pair

MERGES = 1 << 29
"""Added to a pair's first id in `Tables.links`, to keep it apart from trie nodes."""
FIRST_MERGED = 256
"""`Tables.spellings` has each byte's id, then each merge's."""

_NO_MERGE = 1 << 62
_LOW = 0xFFFFFFFF
_NEXT, _PREVIOUS, _TREE = 1, 2, 3


@step
def _ranked(position: int, length: int, tables: Tables, work: Work) -> int:
    """The rank of the pair that starts at a position, above that position."""
    following = at(work.cells, _NEXT * work.room + position)
    if following == length:
        return _NO_MERGE
    rank = follow(tables, MERGES + at(work.cells, position), at(work.cells, following))
    return _NO_MERGE if rank == NO_LINK else pair(rank, position)


@step
def _set_leaf(position: int, value: int, length: int, work: Work) -> None:
    tree, node = _TREE * work.room, length + position
    put(work.cells, tree + node, value)
    while node > 1:
        value = min(value, at(work.cells, tree + (node ^ 1)))
        node >>= 1
        put(work.cells, tree + node, value)


@step
def _merge(best: int, length: int, tables: Tables, work: Work) -> None:
    cells, following, previous = work.cells, _NEXT * work.room, _PREVIOUS * work.room
    left = best & _LOW
    right = at(cells, following + left)
    put(cells, left, at(tables.spellings, FIRST_MERGED + (best >> 32)))
    put(cells, following + left, at(cells, following + right))
    put(cells, previous + at(cells, following + right), left)
    _set_leaf(right, _NO_MERGE, length, work)
    _set_leaf(left, _ranked(left, length, tables, work), length, work)
    if left > 0:
        before = at(cells, previous + left)
        _set_leaf(before, _ranked(before, length, tables, work), length, work)


@step
def encode_bytes(text: Array, start: int, stop: int, tables: Tables, work: Work) -> int:
    """Write a word's ids to the first lane. Returns their count, or REFUSED."""
    cells, length, tree = work.cells, stop - start, _TREE * work.room
    if length >= work.room:
        return REFUSED
    whole, end = longest_token(text, start, stop, WORD_ROOT, tables)  # empty unless whole words skip the merges
    if end == stop:
        put(cells, 0, whole)
        return 1
    for position in range(length):
        put(cells, position, at(tables.spellings, at(text, start + position)))
        put(cells, _NEXT * work.room + position, position + 1)
        put(cells, _PREVIOUS * work.room + position, position - 1)
        if at(cells, position) < 0:
            return REFUSED
    for position in range(length):
        put(cells, tree + length + position, _ranked(position, length, tables, work))
    for node in range(length - 1, 0, -1):
        put(cells, tree + node, min(at(cells, tree + 2 * node), at(cells, tree + 2 * node + 1)))
    while at(cells, tree + 1) != _NO_MERGE:
        _merge(at(cells, tree + 1), length, tables, work)

    count = position = 0
    while position < length:
        put(cells, count, at(cells, position))
        count, position = count + 1, at(cells, _NEXT * work.room + position)
    return count
