"""Near copies, by MinHash signatures and locality-sensitive hashing. Rows that share a band are compared in full."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from shardline.fingerprints.schema import BANDS, CROWD_ROWS
from shardline.jit import GOLDEN, ONES, Array, at, kernel, prefetch, put, shift_right, step, times
from shardline.selection.fates import NEAR_COPY, NEAR_DUPLICATE, TEST

MOST_DIFFERENCES = 24
"""What two texts with a Jaccard similarity of 0.8 have on average, as unequal minima agree one time in 16."""
BUCKET_ROWS = 16
"""Only this many rows of a split stand for a bucket, so that a template cannot make the search quadratic."""

_EMPTY = 0
_NIBBLE_ONES = 0x1111111111111111
_THREADS = 4
_ROWS_AHEAD = 8


class Search(NamedTuple):
    signatures: Array
    wide: Array
    """The signatures as int64."""
    fates: Array
    classes: Array
    across_splits: bool
    within_splits: bool


class Crowds(NamedTuple):
    rows: Array
    """Bucket after bucket."""
    sizes: Array


class Matches(NamedTuple):
    winners: Array
    """For each row that was set aside, the one that it is too like."""
    crowds: list[Crowds]
    """Each band's crowded buckets."""


@kernel
def _band_entries(search: Search, band: int, entries: Array) -> int:
    size = 0
    for row in range(len(search.fates)):
        put(entries, size, search.signatures[row, band] << 32 | row << 2 | search.fates[row] & 3)
        size += search.fates[row] <= TEST
    return size


@kernel
def _keep_contested(entries: Array, within_splits: bool) -> tuple[int, int]:
    """Move the buckets that may hold a match to the front, without fates. Returns their rows, and the room needed."""
    size = room = start = 0
    while start < len(entries):
        stop, mixed = start + 1, False
        while stop < len(entries) and (at(entries, stop) ^ at(entries, start)) >> 32 == 0:
            mixed |= (at(entries, stop) ^ at(entries, start)) & 3 != 0
            stop += 1
        if mixed or (within_splits and stop - start > 1):
            room += min(stop - start, 3 * BUCKET_ROWS)
            for index in range(start, stop):
                put(entries, size, at(entries, index) >> 32 << 32 | (at(entries, index) & 0xFFFFFFFF) >> 2)
                size += 1
        start = stop
    return size, room


def _contested(search: Search, band: int) -> tuple[Array, int, Crowds]:
    entries = np.empty(len(search.fates) + 1, np.int64)
    entries = entries[: _band_entries(search, band, entries)]
    entries.sort()
    size, room = _keep_contested(entries, search.within_splits)
    rows, buckets = (entries[:size] & 0xFFFFFFFF).astype(np.int32), entries[:size] >> 32
    sizes = np.diff(np.flatnonzero(np.diff(buckets)), prepend=-1, append=size - 1) if size else buckets
    return rows, room, Crowds(rows[(sizes >= CROWD_ROWS).repeat(sizes)], sizes[sizes >= CROWD_ROWS])


@step
def _differences(one: Array, other: Array) -> int:
    low = high = 0
    for index in range(BANDS // 2):
        differs = one[index] ^ other[index]
        differs = (differs | differs >> 1 | differs >> 2 | differs >> 3) & _NIBBLE_ONES
        low, high = low + (differs & ONES), high + (differs >> 4 & ONES)
    return shift_right(times(low + high, ONES), 56)


@step
def _bucket(search: Search, row: int, band: int, table: Array) -> tuple[int, int]:
    """The slot where the bucket's entries start, and the tag that tells them from others."""
    hashed = times(search.signatures[row, band] << 4 | band, GOLDEN)
    return shift_right(hashed, 32) * len(table) >> 32, hashed << 16 >> 32 | 1


@step
def _search_bucket(search: Search, row: int, band: int, table: Array, within_splits: bool) -> tuple[int, int, int]:
    """The row's fate given the earlier rows of one bucket.

    Then the row that beats it; or else its entry, and the slot for that (-1 if the bucket is full).
    """
    split, alike = at(search.fates, row), 0
    slot, tag = _bucket(search, row, band, table)
    while at(table, slot) != _EMPTY:
        entry = at(table, slot)
        if entry >> 32 == tag:
            other, same_split = (entry & 0xFFFFFFFF) >> 2, entry & 3 == split
            alike += same_split
            wanted = (
                within_splits and search.classes[row] == search.classes[other] if same_split else search.across_splits
            )
            if wanted and _differences(search.wide[row], search.wide[other]) <= MOST_DIFFERENCES:
                return NEAR_DUPLICATE if same_split else NEAR_COPY, other, -1
        slot = slot + 1 if slot + 1 < len(table) else 0
    return split, tag << 32 | row << 2 | split, slot if alike < BUCKET_ROWS else -1


@kernel
def _settle(
    search: Search, order: Array, contested: Array, table: Array, pending: Array, exempt: int, winners: Array
) -> None:
    """Set aside near copies in order, so that each loses to a row that stays. `table` holds those, by bucket."""
    for turn in range(len(order)):
        row, later = order[turn], order[min(turn + _ROWS_AHEAD, len(order) - 1)]
        for band in range(BANDS):
            if at(contested, later) >> band & 1:
                prefetch(table, _bucket(search, later, band, table)[0])
        bands, count, fate = at(contested, row), 0, at(search.fates, row)
        within_splits = search.within_splits and row >= exempt
        for band in range(BANDS):
            if bands >> band & 1:
                fate, pending[count, 0], pending[count, 1] = _search_bucket(search, row, band, table, within_splits)
                if fate > TEST:
                    put(winners, row, pending[count, 0])
                    break
                count += pending[count, 1] >= 0
        put(search.fates, row, fate)
        for index in range(count if fate <= TEST else 0):
            slot = pending[index, 1]
            while at(table, slot) != _EMPTY:  # another of the row's bands may have taken it
                slot = slot + 1 if slot + 1 < len(table) else 0
            put(table, slot, pending[index, 0])


def set_aside_near_copies(search: Search, exempt: int, cores: int, first: Array | None = None) -> Matches:
    """Mark near copies in `search.fates`.

    The first `exempt` rows are given evaluation rows, which may repeat within their split. The rows that `first` marks
    count as earlier than all others.
    """
    contested, room, crowds = np.zeros(len(search.fates), np.uint16), 0, []
    with ThreadPoolExecutor(min(cores, _THREADS, 1 + (1 << 26) // (len(contested) + 1))) as pool:
        for band, (rows, needed, crowded) in enumerate(pool.map(partial(_contested, search), range(BANDS))):
            contested[rows] |= 1 << band
            room += needed
            crowds.append(crowded)
    order = np.flatnonzero(contested)
    if first is not None:
        order = order[np.argsort(~first[order], kind="stable")]
    table, winners = np.zeros(room * 3 // 2 + 1, np.int64), np.empty(len(contested), np.int32)
    _settle(search, order, contested, table, np.empty((BANDS, 2), np.int64), exempt, winners)
    return Matches(winners, crowds)


@kernel
def mark_alike(wide: Array, others: Array, most_differences: int, marks: Array) -> None:
    for row in range(len(wide)):
        for other in range(len(others)):
            marks[row] |= _differences(wide[row], others[other]) <= most_differences
