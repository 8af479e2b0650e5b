"""Remembers the ids of short words by their raw bytes. Most words of any text end here."""

from typing import NamedTuple

import numpy as np

from shardline.jit import GOLDEN, Array, at, load8, put, shift_right, step, times

LONGEST_WORD = 23
MOST_IDS = 9
_SLOT_BITS = 19
_COUNT = 6
_MIX = 0x2545F4914F6CDD1D
_MASKS = np.tril(np.full((LONGEST_WORD + 2, 24), [0xFF] * LONGEST_WORD + [0], np.uint8), -1).view(np.int64).ravel()
"""By length, what leaves only a word's own bytes of a key."""


class WordCache(NamedTuple):
    """Two views of one buffer. A slot is a 64-byte cache line: a 24-byte key, a count, then the ids."""

    keys: Array
    ids: Array
    learns: bool


def empty_cache() -> WordCache:
    buffer = np.zeros((8 << _SLOT_BITS) + 8, np.int64)
    keys = buffer[-buffer.ctypes.data % 64 // 8 :][: 8 << _SLOT_BITS]
    return WordCache(keys, keys.view(np.int32), True)


@step
def key_of(words: Array, start: int, length: int) -> tuple[int, int, int]:
    """A word that is too long gets a key that no slot holds."""
    masks = 3 * min(length, LONGEST_WORD + 1)
    return (
        load8(words, start) & at(_MASKS, masks),
        load8(words, start + 8) & at(_MASKS, masks + 1),
        load8(words, start + 16) & at(_MASKS, masks + 2) | masks << 56,
    )


@step
def slot_of(key: tuple[int, int, int]) -> int:
    return shift_right(times(key[0], GOLDEN) ^ times(key[1] ^ key[2], _MIX), 64 - _SLOT_BITS) << 3


@step
def holds(cache: WordCache, slot: int, key: tuple[int, int, int]) -> bool:
    differs = at(cache.keys, slot) ^ key[0] | at(cache.keys, slot + 1) ^ key[1] | at(cache.keys, slot + 2) ^ key[2]
    return differs == 0


@step
def recall(cache: WordCache, slot: int, out: Array, size: int) -> int:
    """Append a slot's ids to `out`, which must have room for MOST_IDS. Returns the new size."""
    first = 2 * slot + _COUNT + 1
    count = at(cache.ids, first - 1)
    for offset in range(3):  # copying too many is cheaper than a branch that is hard to predict
        put(out, size + offset, at(cache.ids, first + offset))
    if count > 3:
        for offset in range(3, MOST_IDS):
            put(out, size + offset, at(cache.ids, first + offset))
    return size + count


@step
def remember(cache: WordCache, slot: int, key: tuple[int, int, int], ids: Array, count: int) -> None:
    put(cache.keys, slot, key[0])
    put(cache.keys, slot + 1, key[1])
    put(cache.keys, slot + 2, key[2])
    put(cache.ids, 2 * slot + _COUNT, count)
    for offset in range(count):
        put(cache.ids, 2 * slot + _COUNT + 1 + offset, at(ids, offset))
