"""Adds up the weights of each text's features, for every class."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardline.cleaning.languages.features import SLOT, states_of
from shardline.jit import Array, at, kernel, put, step, text_buffers

CLASSES = 144
"""The model's, rounded up to whole vectors. As a constant, it lets the compiler unroll the loops over them."""
_MOST_IN_16_BITS = 256
_FACTORS = np.log1p(np.arange(1 << 10, dtype=np.float32))


class _Work(NamedTuple):
    counts: Array
    """By slot. They are zero between rows."""
    once: Array
    often: Array
    factors: Array
    sums: Array


@step
def _weight(weights: Array, start: int, number: int) -> np.uint16:
    return np.uint16(weights[np.uint64(start + number)])


@step
def _add_once(weights: Array, starts: Array, index: int, sums: Array) -> None:
    a, b, c, d = at(starts, index), at(starts, index + 1), at(starts, index + 2), at(starts, index + 3)
    e, f, g, h = at(starts, index + 4), at(starts, index + 5), at(starts, index + 6), at(starts, index + 7)
    for n in range(CLASSES):
        first = _weight(weights, a, n) + _weight(weights, b, n) + _weight(weights, c, n) + _weight(weights, d, n)
        last = _weight(weights, e, n) + _weight(weights, f, n) + _weight(weights, g, n) + _weight(weights, h, n)
        sums[n] += first + last


@step
def _add_often(weights: Array, starts: Array, factors: Array, index: int, scores: Array) -> None:
    a, b, c, d = at(starts, index), at(starts, index + 1), at(starts, index + 2), at(starts, index + 3)
    p, q, r, s = factors[index], factors[index + 1], factors[index + 2], factors[index + 3]
    for n in range(CLASSES):
        first = p * np.float32(_weight(weights, a, n)) + q * np.float32(_weight(weights, b, n))
        scores[n] += first + (r * np.float32(_weight(weights, c, n)) + s * np.float32(_weight(weights, d, n)))


@kernel
def _score(found: Array, offsets: Array, weights: Array, work: _Work, scores: Array, mass: Array) -> None:
    """Most features occur once, and so share a factor and are added as small integers."""
    counts, once, often, factors, sums = work
    for row in range(len(mass)):
        distinct = singles = repeats = 0
        for position in range(at(offsets, row), at(offsets, row + 1)):
            slot = at(found, position) & SLOT
            put(once, distinct, slot)
            distinct += (at(counts, slot) == 0) & (slot > 0)
            put(counts, slot, at(counts, slot) + 1)
        for index in range(distinct):
            slot = at(once, index)
            count = at(counts, slot)
            put(counts, slot, 0)
            put(once, singles, slot * CLASSES)
            put(often, repeats, slot * CLASSES)
            factors[np.uint64(repeats)] = count
            singles, repeats = singles + (count == 1), repeats + (count > 1)
        total = singles * np.float64(_FACTORS[1])
        for index in range(repeats):
            count = int(factors[index])
            factors[index] = _FACTORS[count] if count < len(_FACTORS) else np.log1p(count)
            total += factors[index]
        for index in range(8):
            once[singles + index], often[repeats + index], factors[repeats + index] = 0, 0, 0
        own, mass[row] = scores[row], total
        for first in range(0, singles, _MOST_IN_16_BITS):
            for index in range(first, min(first + _MOST_IN_16_BITS, singles), 8):
                _add_once(weights, once, index, sums)
            for number in range(CLASSES):
                own[number] += _FACTORS[1] * np.float32(sums[number])
                sums[number] = 0
        for index in range(0, repeats, 4):
            _add_often(weights, often, factors, index, own)


def scores_of(texts: pa.Array, moves: Array, weights: Array) -> tuple[Array, Array]:
    """Each text's sums of weights, each times the log of one more than its count, and the sum of those factors."""
    text, offsets = text_buffers(texts)
    found, room = states_of(text, offsets, moves), np.diff(offsets).max(initial=0) + 8
    lists = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
    work = _Work(np.zeros(len(weights), np.int32), *lists, np.zeros(CLASSES, np.uint16))
    scores, mass = np.zeros((len(texts), CLASSES), np.float32), np.empty(len(texts))
    _score(found, offsets, weights.reshape(-1), work, scores, mass)
    return scores, mass
