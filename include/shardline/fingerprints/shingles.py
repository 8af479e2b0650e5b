"""Texts as runs of words: MinHash signatures for near copies, and n-grams for decontamination.

A word is a run of letters and digits, with case folded. In a script with no spaces, each letter with the two before it
stands for a word.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardline.fingerprints.characters import KIND_SHIFT, LETTER, POINT_MASK, UNSPACED, Folding, folding
from shardline.fingerprints.hashing import Buffers, mix
from shardline.fingerprints.schema import BANDS, HASH_BITS, HASHES
from shardline.jit import (
    GOLDEN,
    Array,
    at,
    kernel,
    load8,
    lowest_bit,
    places_of,
    plus,
    put,
    read_character,
    shift_right,
    step,
    times,
)
from shardline.shuffling import seeded

_FACTORS = (seeded(np.arange(HASHES), 1) >> np.uint64(32)).astype(np.uint32) | 1
_ASCII = np.array([ord(chr(n).lower()) * chr(n).isalnum() for n in range(128)]) * GOLDEN
_LONGEST_FOLD = 18


@step
def _extend(word: int, letter: int) -> int:
    return plus(word << 7 | shift_right(word, 57), letter)


@step
def _ascii_word(u64: Array, start: int, stop: int) -> int:
    """Eight letters at a time, so that few words take a second turn. Zeros before a word leave its hash as it is."""
    word, size = 0, (stop - start - 1 & 7) + 1
    while start < stop:
        letters = load8(u64, start) << 64 - 8 * size
        for shift in range(0, 64, 8):
            word = _extend(word, at(_ASCII, letters >> shift & 0xFF))
        start, size = start + size, 8
    return word


@step
def _ascii_words(u64: Array, position: int, stop: int, words: Array, count: int) -> tuple[int, int]:
    """Take the words that end within the next 64 bytes, as far as those are ASCII. Returns the position and count."""
    plain = (1 << min(lowest_bit(places_of(u64, position, 0x80, 0xFF)), stop - position, 62)) - 1
    letters = places_of(u64, position, 0x61, 0x7A) | places_of(u64, position, 0x41, 0x5A)
    letters |= places_of(u64, position, 0x30, 0x39)
    starts, stops, done = letters & ~(letters << 1) & plain, ~letters & letters << 1 & plain, 0
    while stops:
        done = lowest_bit(stops)
        put(words, count, _ascii_word(u64, position + lowest_bit(starts), position + done))
        count, starts, stops = count + 1, starts & starts - 1, stops & stops - 1
    return position + done, count


@step
def _find_words(text: Array, position: int, stop: int, table: Folding, words: Array) -> int:
    """Write a hash of each word, or of as many as fit. Returns their count."""
    count = word = letters = 0
    u64 = text.view(np.int64)
    while position < stop and count < len(words) - 2 * _LONGEST_FOLD - 40:
        if word == 0 and at(text, position) < 0x80:
            position, count = _ascii_words(u64, position, stop, words, count)
        if at(text, position) < 0x80:
            letter = at(_ASCII, at(text, position))
            put(words, count, word)
            count += (letter == 0) & (word != 0)
            word = _extend(word, letter) & -(letter != 0)
            position, letters = position + 1, 0
            continue
        point, position = read_character(text, position)
        for index in range(at(table.at, point), at(table.at, point + 1)):
            kind, letter = at(table.folded, index) >> KIND_SHIFT, at(table.folded, index) & POINT_MASK
            if kind == LETTER:
                word = _extend(word, times(letter, GOLDEN))
                letters *= letter >= 0x80  # what folds to ASCII ends a run of unspaced letters, as ASCII does
                continue
            put(words, count, word)
            count, word = count + (word != 0), 0
            letters = (letters << KIND_SHIFT | letter) & (1 << 63) - 1 if kind == UNSPACED else 0
            put(words, count, letters)
            count += letters != 0
    put(words, count, word)
    return count + (word != 0)


@step
def _odd(words: Array, index: int) -> np.uint32:
    return np.uint32(at(words, index) | 1)


@step
def _find_pairs(text: Array, start: int, stop: int, side: int, table: Folding, words: Array) -> int:
    """Write a hash of each word pair, of which the first and last have an edge of the text for a word."""
    count = _find_words(text, start, stop, table, words)
    if count == 0:  # nothing but symbols
        words[0] = side
        for position in range(start, stop):
            words[0] = _extend(words[0], times(at(text, position), GOLDEN))
        count = 1
    put(words, count, 0)
    before = 0
    for index in range(count + 1):
        word = at(words, index)
        put(words, index, mix(times(before, GOLDEN) ^ word ^ side))
        before = word
    return count + 1


@step
def _lower(lowest: Array, pairs: Array, start: int, stop: int) -> None:
    for index in range(start, stop, 4):  # four at a time, to load and store the minima less often
        a, b = _odd(pairs, index), _odd(pairs, min(index + 1, stop - 1))
        c, d = _odd(pairs, min(index + 2, stop - 1)), _odd(pairs, min(index + 3, stop - 1))
        for number in range(HASHES):
            factor = _FACTORS[number]
            least = min(np.uint32(a * factor), np.uint32(b * factor), np.uint32(c * factor), np.uint32(d * factor))
            lowest[number] = min(lowest[number], least)


@kernel
def _lower_minima(text: Array, offsets: Array, side: int, table: Folding, words: Array, minima: Array) -> None:
    for row in range(len(minima)):
        _lower(minima[row], words, 0, _find_pairs(text, offsets[row], offsets[row + 1], side, table, words))


@kernel
def _keep_few_bits(minima: Array, signatures: Array) -> None:
    for row in range(len(minima)):
        for band in range(BANDS):
            packed = np.uint32(0)
            for number in range(HASHES // BANDS):
                scrambled = np.uint32(minima[row, number * BANDS + band] * np.uint32(0x9E3779B1))
                packed = np.uint32(packed << HASH_BITS | scrambled >> 32 - HASH_BITS)
            signatures[row, band] = packed


def _room_for_words(columns: Sequence[Buffers]) -> Array:
    return np.empty(2 * max(int(np.diff(offsets).max(initial=0)) for _, offsets in columns) + 160, np.int64)


def signatures_of(columns: Sequence[Buffers]) -> Array:
    """A row of BANDS integers for each row of texts."""
    rows, words = len(columns[0][1]) - 1, _room_for_words(columns)
    signatures = np.empty((rows, BANDS), np.uint32)
    for start in range(0, rows, 512):  # so that the minima stay in the processor's cache
        part = signatures[start : start + 512]
        minima = np.full((len(part), HASHES), 0xFFFFFFFF, np.uint32)
        for side, (text, offsets) in enumerate(columns):
            _lower_minima(text, offsets[start:], side, folding(), words, minima)
        _keep_few_bits(minima, part)
    return signatures


class Pairs(NamedTuple):
    """The word pairs of some rows, row after row."""

    hashes: Array
    rows: Array


@kernel
def _list_pairs(text: Array, offsets: Array, side: int, table: Folding, words: Array, out: Pairs, size: int) -> int:
    for row in range(len(offsets) - 1):
        count = _find_pairs(text, offsets[row], offsets[row + 1], side, table, words)
        for index in range(min(count, len(out.rows) - size)):
            out.hashes[size], out.rows[size] = words[index], row
            size += 1
    return size


def pairs_of(columns: Sequence[Buffers]) -> Pairs:
    room = sum(2 * (len(text) + len(offsets)) for text, offsets in columns)
    found, words, size = Pairs(np.empty(room, np.int64), np.empty(room, np.int32)), _room_for_words(columns), 0
    for side, (text, offsets) in enumerate(columns):
        size = _list_pairs(text, offsets, side, folding(), words, found, size)
    order = np.argsort(found.rows[:size], kind="stable")
    return Pairs(found.hashes[order], found.rows[order])


@kernel
def _lower_by_pairs(hashes: Array, bounds: Array, minima: Array) -> None:
    for row in range(len(minima)):
        _lower(minima[row], hashes, bounds[row], bounds[row + 1])


def signatures_from(pairs: Pairs, rows: int) -> Array:
    """Given all of their pairs, what `signatures_of` gives for the same rows."""
    minima, signatures = np.full((rows, HASHES), 0xFFFFFFFF, np.uint32), np.empty((rows, BANDS), np.uint32)
    _lower_by_pairs(pairs.hashes, np.searchsorted(pairs.rows, np.arange(rows + 1)), minima)
    _keep_few_bits(minima, signatures)
    return signatures


@kernel
def _hash_ngrams(text: Array, offsets: Array, n: int, table: Folding, words: Array, grams: Array, ends: Array) -> None:
    """Write a hash of each run of `n` words. A text of fewer than `n` words is one n-gram."""
    size = 0
    for row in range(len(ends)):
        count = _find_words(text, offsets[row], offsets[row + 1], table, words)
        rolling, oldest_factor = 0, -1
        for index in range(count):
            put(words, index, mix(at(words, index)))
            rolling = plus(times(rolling, GOLDEN), at(words, index))
            if index < n:
                oldest_factor = times(oldest_factor, GOLDEN)
            else:
                rolling = plus(rolling, times(at(words, index - n), oldest_factor))
            if index >= min(n, count) - 1 and size < len(grams):
                put(grams, size, rolling)
                size += 1
        ends[row] = size


def ngrams_of(column: Buffers, n: int) -> tuple[Array, Array]:
    """The hashes of every text's n-grams, end to end, and where each text's end."""
    text, offsets = column
    grams, ends = np.empty(2 * len(text), np.int64), np.empty(len(offsets) - 1, np.int64)
    _hash_ngrams(text, offsets, n, folding(), _room_for_words([column]), grams, ends)
    return grams[: ends[-1] if len(ends) else 0], ends
