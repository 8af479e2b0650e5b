"""Remembers the ids of short words and runs by their raw bytes. Most of any text ends here."""

from typing import NamedTuple

import numpy as np

from shardline.jit import (
    GOLDEN,
    Array,
    at,
    copy8,
    load8,
    put,
    shift_right,
    step,
    times,
)

LONGEST_WORD = 23
MOST_IDS = 9
PLAIN, OPEN, SPECIAL = range(3)
"""What keeps apart keys of the same bytes, so that a run does not find them: a word for which `runs.is_open` holds,
and a part of a word or, in SentencePiece's BPE, a word that got a mark."""
_SLOT_BITS = 19
BYTES_AHEAD = 1024
_COUNT = 6
_MIX = 0x2545F4914F6CDD1D
_MASKS = np.tril(np.full((LONGEST_WORD + 2, 24), [0xFF] * LONGEST_WORD + [0], np.uint8), -1).view(np.int64).ravel()
"""By length, what leaves only a word's own bytes of a key."""


class WordCache(NamedTuple):
    """Two views of one buffer. A slot is a 64-byte cache line: a 24-byte key, a count, then the ids."""

    keys: Array
    ids: Array
    learns: bool
    runs: Array
    """Scratch space for `find_runs`, which only a cache that learns has use for."""


Key = tuple[int, int, int]
"""The bytes, and last their count. Whatever is too long gets a count that no slot holds."""


def empty_cache() -> WordCache:
    buffer = np.zeros((8 << _SLOT_BITS) + 8, np.int64)
    keys = buffer[-buffer.ctypes.data % 64 // 8 :][: 8 << _SLOT_BITS]
    runs = np.empty(2 * (BYTES_AHEAD + 64), np.int64)  # an end and a slot for every byte that `find_runs` may look at
    return WordCache(keys, keys.view(np.int32), True, runs)


@step
def word_key(u64: Array, start: int, length: int, sort: int) -> Key:
    masks = 3 * min(length, LONGEST_WORD + 1)
    return (
        load8(u64, start) & at(_MASKS, masks),
        load8(u64, start + 8) & at(_MASKS, masks + 1),
        load8(u64, start + 16) & at(_MASKS, masks + 2) | masks + sort << 56,
    )


@step
def run_key(u64: Array, start: int, end: int) -> Key:
    return word_key(u64, start, end - start, PLAIN)


@step
def slot_of(key: Key) -> int:
    return shift_right(times(key[0], GOLDEN) ^ times(key[1] ^ key[2], _MIX), 64 - _SLOT_BITS) << 3


@step
def holds(cache: WordCache, slot: int, key: Key) -> bool:
    differs = at(cache.keys, slot) ^ key[0] | at(cache.keys, slot + 1) ^ key[1] | at(cache.keys, slot + 2) ^ key[2]
    return differs == 0


@step
def recall(cache: WordCache, slot: int, out: Array, size: int) -> int:
    """Append a slot's ids to `out`, which must have room for MOST_IDS. Returns the new size."""
    first = 2 * slot + _COUNT + 1
    copy8(cache.ids, first, out, size)  # copying too many is cheaper than a branch that is hard to predict
    put(out, size + 8, at(cache.ids, first + 8))
    return size + at(cache.ids, first - 1)


@step
def recall_wide(cache: WordCache, slot: int, cells: Array, size: int) -> int:
    """As `recall`, to 64-bit cells."""
    first = 2 * slot + _COUNT + 1
    for offset in range(MOST_IDS):
        put(cells, size + offset, at(cache.ids, first + offset))
    return size + at(cache.ids, first - 1)


@step
def remember(cache: WordCache, key: Key, ids: Array, first: int, count: int) -> None:
    if cache.learns and key[2] >> 56 < 3 * (LONGEST_WORD + 1) and count <= MOST_IDS:
        slot = slot_of(key)
        put(cache.keys, slot, key[0])
        put(cache.keys, slot + 1, key[1])
        put(cache.keys, slot + 2, key[2])
        put(cache.ids, 2 * slot + _COUNT, count)
        for offset in range(count):
            put(cache.ids, 2 * slot + _COUNT + 1 + offset, at(ids, first + offset))
