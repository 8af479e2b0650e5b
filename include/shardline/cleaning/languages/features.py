"""Finds py3langid's features, which are short runs of bytes, by its state machine.

Here a state is 32 bits. The low 17 are its slot: 0, or one more than the feature that it names. The high 16 are its row
among the moves. So that they can share a bit, a row is odd if the slot has that bit, and is stored twice if need be.
"""

from typing import Any

import numpy as np

from shardline.jit import Array, at, kernel, prefetch, put, scratch, step

SLOT = (1 << 17) - 1
ROW_SHIFT = 16
_LANES = 32
_BYTES_AT_ONCE = 1 << 14
_ROWS = 1 << 16


def packed_moves(library: Any) -> tuple[Array, Array]:
    """The next state, by byte and then row, so that the moves of one script lie together. And every state."""
    slots, rows = np.array(library.tk_output) + 1, np.array(library.tk_row)
    moves, states = np.asarray(library.tk_nextmove).reshape(-1, 256), np.empty(len(slots), np.uint32)
    halves = [slots >> ROW_SHIFT == half for half in (0, 1)]
    originals = [np.array(list(dict.fromkeys(rows[half].tolist()))) for half in halves]  # the start stays first
    sources = np.zeros(2 * max(map(len, originals)), np.int64)
    assert len(sources) <= _ROWS
    assert slots.max() <= SLOT
    for parity, (half, own) in enumerate(zip(halves, originals, strict=True)):
        numbers = np.empty(len(moves), np.int64)
        numbers[own] = 2 * np.arange(len(own)) + parity
        sources[numbers[own]], states[half] = own, numbers[rows[half]] << ROW_SHIFT | slots[half]
    return np.ascontiguousarray(states[moves[sources]].T), states


@step
def _mend(text: Array, position: int, stop: int, state: int, moves: Array, found: Array) -> None:
    """Go on from the right state until the states found are the same, which takes a few bytes."""
    while position < stop:
        state = at(moves, at(text, position) * (len(moves) >> 8) + (state >> ROW_SHIFT))
        if state == at(found, position):
            break
        put(found, position, state)
        position += 1


@step
def _walk(text: Array, offsets: Array, moves: Array, u64: Array, ahead: Array, found: Array) -> None:
    """Several stretches go in step, so that they wait for memory together. The last runs past the last row's end."""
    first, rows = at(offsets, 0), len(moves) >> 8
    size = (at(offsets, len(offsets) - 1) - first + _LANES - 1) // _LANES | 1  # odd, to spread them over the cache
    for lane in range(_LANES):
        put(ahead, lane, at(text, first + lane * size) * rows)
    for offset in range(first, first + size):
        for lane in range(_LANES):
            position = lane * size + offset
            state = at(moves, at(ahead, lane))
            put(found, position, state)
            move = at(text, position + 1) * rows + (state >> ROW_SHIFT)
            put(ahead, lane, move)
            prefetch(u64, move >> 1)
    for start in range(first + size, first + _LANES * size, size):
        _mend(text, start, start + size, at(found, start - 1), moves, found)
    for row in range(len(offsets) - 1):
        _mend(text, at(offsets, row), at(offsets, row + 1), 0, moves, found)


@kernel
def _find_states(text: Array, offsets: Array, moves: Array, u64: Array, ahead: Array, found: Array) -> None:
    first = 0
    for last in range(1, len(offsets)):
        if at(offsets, last) - at(offsets, first) >= _BYTES_AT_ONCE or last == len(offsets) - 1:
            _walk(text, offsets[first : last + 1], moves, u64, ahead, found)
            first = last


def states_of(text: Array, offsets: Array, moves: Array) -> Array:
    """The state after each byte of some padded rows."""
    found, flat = scratch(len(text), np.uint32), moves.reshape(-1)
    _find_states(text, offsets, flat, flat.view(np.int64), np.empty(_LANES, np.int64), found)
    return found
