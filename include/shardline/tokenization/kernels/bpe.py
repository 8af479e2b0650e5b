"""Byte-level BPE: merge the pair of lowest rank, leftmost first, until none is left.

A word is first cut between bytes that no merge joins. In a long part, the pairs' ranks are the leaves of a
tournament tree, so n bytes take n log n steps however many they are.
"""

from typing import NamedTuple

from shardline.jit import Array, at, put, step
from shardline.tokenization.kernels.layout import (
    NO_LINK,
    REFUSED,
    WORD_ROOT,
    Tables,
    Workspace,
    follow,
    longest_token,
    pair,
)

MERGES = 1 << 29
"""Added to a pair's first id in `Tables.links`, to keep it apart from trie nodes."""
FIRST_MERGED = 256
"""`Tables.spellings` has each byte's id, then each merge's."""
APART = -2
"""In `Tables.byte_pairs`: no merge joins a token that ends in the one to a token that starts with the other."""

_NO_MERGE = 1 << 62
_LOW = 0xFFFFFFFF
_SHORT = 24
"""Up to here, looking at every leaf is faster than keeping the tree."""


class Part(NamedTuple):
    """Where in `cells` a part has its ids, each one's neighbours, and its tree."""

    cells: Array
    length: int
    ids: int
    following: int
    previous: int
    tree: int


@step
def _leaf(rank: int, position: int) -> int:
    return _NO_MERGE if rank == NO_LINK else pair(rank, position)


@step
def _ranked(position: int, part: Part, tables: Tables) -> int:
    """The leaf for the pair that starts at a position."""
    following = at(part.cells, part.following + position)
    if following == part.length:
        return _NO_MERGE
    left, right = at(part.cells, part.ids + position), at(part.cells, part.ids + following)
    return _leaf(follow(tables, MERGES + left, right), position)


@step
def _set_leaf(position: int, value: int, part: Part) -> None:
    node = part.length + position
    put(part.cells, part.tree + node, value)
    while part.length > _SHORT and node > 1:
        value = min(value, at(part.cells, part.tree + (node ^ 1)))
        node >>= 1
        put(part.cells, part.tree + node, value)


@step
def _best_leaf(part: Part) -> int:
    if part.length > _SHORT:
        return at(part.cells, part.tree + 1)
    best, node = _NO_MERGE, part.tree + part.length
    while node < part.tree + 2 * part.length:
        best, node = min(best, at(part.cells, node)), node + 1
    return best


@step
def _merge(best: int, part: Part, tables: Tables) -> None:
    cells, left = part.cells, best & _LOW
    right = at(cells, part.following + left)
    put(cells, part.ids + left, at(tables.spellings, FIRST_MERGED + (best >> 32)))
    put(cells, part.following + left, at(cells, part.following + right))
    put(cells, part.previous + at(cells, part.following + right), left)
    _set_leaf(right, _NO_MERGE, part)
    _set_leaf(left, _ranked(left, part, tables), part)
    if left > 0:
        before = at(cells, part.previous + left)
        _set_leaf(before, _ranked(before, part, tables), part)


@step
def _rank_of_bytes(text: Array, position: int, tables: Tables) -> int:
    return at(tables.byte_pairs, at(text, position) << 8 | at(text, position + 1))


@step
def _encode_part(text: Array, start: int, part: Part, tables: Tables) -> int:
    """Returns where the part's ids end, or REFUSED."""
    cells, leaves, position = part.cells, part.tree + part.length, 0
    while position < part.length:
        put(cells, part.ids + position, at(tables.spellings, at(text, start + position)))
        put(cells, part.following + position, position + 1)
        put(cells, part.previous + position, position - 1)
        put(cells, leaves + position, _leaf(_rank_of_bytes(text, start + position, tables), position))
        if at(cells, part.ids + position) < 0:
            return REFUSED
        position += 1
    put(cells, leaves + part.length - 1, _NO_MERGE)
    for node in range(part.length - 1 if part.length > _SHORT else 0, 0, -1):
        put(cells, part.tree + node, min(at(cells, part.tree + 2 * node), at(cells, part.tree + 2 * node + 1)))
    best = _best_leaf(part)
    while best != _NO_MERGE:
        _merge(best, part, tables)
        best = _best_leaf(part)

    end, position = part.ids, 0
    while position < part.length:
        put(cells, end, at(cells, part.ids + position))
        end, position = end + 1, at(cells, part.following + position)
    return end


@step
def encode_bytes(text: Array, start: int, stop: int, tables: Tables, work: Workspace) -> int:
    """Write a word's ids to the first lane. Returns their count, or REFUSED."""
    if stop - start >= work.room:
        return REFUSED
    whole, end = longest_token(text, start, stop, WORD_ROOT, tables)  # empty unless whole words skip the merges
    if end == stop:
        put(work.cells, 0, whole)
        return 1
    count = 0
    while start < stop and count != REFUSED:
        end = start + 1
        while end < stop and _rank_of_bytes(text, end - 1, tables) != APART:
            end += 1
        part = Part(work.cells, end - start, count, work.room, 2 * work.room, 3 * work.room)
        start, count = end, _encode_part(text, start, part, tables)
    return count
