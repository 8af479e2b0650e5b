"""BPE: merge the pair of lowest rank, leftmost first, until none is left.

In a long part, the pairs' ranks are the leaves of a tournament tree, so n symbols take n log n steps.
"""

from typing import NamedTuple

from shardline.jit import GOLDEN, Array, at, kernel, prefetch, put, shift_right, step, times
from shardline.tokenization.kernels.layout import NO_LINK, Tables, Workspace, pair

NUMBER_BITS = 21
"""Of an id or a rank in `Tables.merges`."""
FIRST_MERGED = 256
"""`Tables.spellings` has each byte's id, then each merge's."""
SEAM_BITS = 21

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
def part_of(work: Workspace, first: int, length: int) -> Part:
    """The part whose ids start at a cell of the first lane."""
    return Part(work.cells, length, first, work.room, 2 * work.room, 3 * work.room)


@step
def _seam_bit(before: int, after: int) -> int:
    return shift_right(times(pair(before, after), GOLDEN), 64 - SEAM_BITS)


@step
def has_seam(before: int, after: int, tables: Tables) -> bool:
    """False only if no merge joins a token that ends in the one to a token that starts with the other."""
    bit = _seam_bit(before, after)
    return at(tables.seams, bit >> 3) >> (bit & 7) & 1 == 1


@kernel
def fill_seams(bits: Array, seams: Array) -> None:
    for number in range(len(seams)):
        bit = _seam_bit(seams[number, 0], seams[number, 1])
        put(bits, bit >> 3, at(bits, bit >> 3) | 1 << (bit & 7))


@step
def _slot_of(left: int, right: int, shift: int) -> int:
    return shift_right(times(left << NUMBER_BITS | right, GOLDEN), shift)


@step
def rank_of(left: int, right: int, tables: Tables) -> int:
    """Or NO_LINK."""
    slot = _slot_of(left, right, tables.merge_shift)
    while at(tables.merges, slot) != NO_LINK:
        if at(tables.merges, slot) >> NUMBER_BITS == left << NUMBER_BITS | right:
            return at(tables.merges, slot) & (1 << NUMBER_BITS) - 1
        slot = slot + 1 & len(tables.merges) - 1
    return NO_LINK


@kernel
def fill_merges(table: Array, shift: int, merges: Array) -> None:
    """From rows of two ids and a rank."""
    for number in range(len(merges)):
        left, right = merges[number, 0], merges[number, 1]
        slot = _slot_of(left, right, shift)
        while at(table, slot) != NO_LINK:
            slot = slot + 1 & len(table) - 1
        put(table, slot, (left << NUMBER_BITS | right) << NUMBER_BITS | merges[number, 2])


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
    rank = rank_of(left, right, tables)
    prefetch(tables.spellings, FIRST_MERGED + rank >> 1)  # it counts in 64 bits, and these ids have 32
    return _leaf(rank, position)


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
    before = max(at(cells, part.previous + left), 0)
    # So that the two lookups wait for memory together.
    prefetch(tables.merges, _slot_of(at(cells, part.ids + before), at(cells, part.ids + left), tables.merge_shift))
    _set_leaf(right, _NO_MERGE, part)
    _set_leaf(left, _ranked(left, part, tables), part)
    if left > 0:
        _set_leaf(before, _ranked(before, part, tables), part)


@step
def set_rank(position: int, rank: int, part: Part) -> None:
    """To be told of each pair before `merge_all`."""
    put(part.cells, part.tree + part.length + position, _leaf(rank, position))


@step
def merge_all(part: Part, tables: Tables) -> int:
    """Merge a part's ids in place. Returns where they end."""
    cells, leaves, position = part.cells, part.tree + part.length, 0
    while position < part.length:
        put(cells, part.following + position, position + 1)
        put(cells, part.previous + position, position - 1)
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
