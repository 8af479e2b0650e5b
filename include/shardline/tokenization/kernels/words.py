"""Cutting raw text into words at spaces and punctuation, and spelling a word as the normalizer would."""

from typing import Any

import numpy as np

from shardline.jit import HIGH_BITS, ONES, Array, at, load8, plus, put, read_character, shift_right, step, times
from shardline.tokenization.kernels.layout import ALONE, BREAK, LETTER, REFUSED, SPACE, SYMBOLS, UNSAFE, Tables, Work

_MINUS_ONE: Any = np.int64(-1)  # the simulator cannot make a Python -1 unsigned


@step
def _leading_letters(word: int) -> int:
    """How many of a word's 8 bytes are ASCII letters before the first that is not."""
    lower = word & ~HIGH_BITS | 0x20 * ONES
    others = ~(plus(lower, 0x1F * ONES) & ~plus(lower, 0x05 * ONES) & ~word) & HIGH_BITS
    return shift_right(times(shift_right(plus(others, _MINUS_ONE) & ~others, 7) & ONES, ONES), 56)


@step
def skip_ascii_letters(words: Array, position: int, stop: int) -> int:
    """Pass up to 16 ASCII letters with no branch: a loop would mispredict the end of every word."""
    first = _leading_letters(load8(words, position))
    return min(position + first + (_leading_letters(load8(words, position + 8)) & -(first >> 3)), stop)


@step
def next_word(text: Array, words: Array, position: int, stop: int, tables: Tables) -> tuple[int, int]:
    """Where the next word starts and ends. They are equal if there is none; the end may be REFUSED."""
    start = position + (at(text, position) == 0x20)
    position = skip_ascii_letters(words, start, stop)
    while position < stop and at(text, position) != 0x20:
        point, after = read_character(text, position)
        kind = at(tables.classes, point)
        if kind == LETTER:
            position = after
        elif kind == UNSAFE:
            return start, REFUSED
        elif position > start:
            break
        elif kind == ALONE:
            return start, after
        elif kind == SPACE:
            return after, after
    return start, position


@step
def spell(text: Array, position: int, stop: int, tables: Tables, work: Work) -> int:
    """Write a word's normalized characters and a closing BREAK to the SYMBOLS lane. Returns where they end."""
    size = SYMBOLS * work.room
    while position < stop:
        point, position = read_character(text, position)
        first, last = at(tables.spelling_at, point), at(tables.spelling_at, point + 1)
        if size + last - first + 2 >= (SYMBOLS + 1) * work.room:
            return REFUSED
        for index in range(first, last):
            put(work.cells, size, at(tables.spellings, index))
            size += 1
    put(work.cells, size, BREAK)
    return size + 1
