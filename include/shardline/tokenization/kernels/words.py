"""Cutting raw text into words at spaces and punctuation, and spelling a word as the normalizer would."""

from shardline.jit import Array, at, leading_letters, put, read_character, step
from shardline.tokenization.kernels.layout import BREAK, LETTER, REFUSED, SYMBOLS, Tables, Workspace


@step
def skip_ascii_letters(u64: Array, position: int, stop: int) -> int:
    """Pass up to 16 ASCII letters with no branch: a loop would mispredict the end of every word."""
    return min(position + leading_letters(u64, position), stop)


@step
def skip_class(text: Array, position: int, stop: int, kinds: int, tables: Tables) -> int:
    while position < stop:
        point, after = read_character(text, position)
        if not at(tables.classes, point) & kinds:
            break
        position = after
    return position


@step
def end_of_word(text: Array, u64: Array, position: int, stop: int, tables: Tables) -> int:
    """A word takes along one space before it. Any other space is a word with no ids."""
    start = position + (at(text, position) == 0x20)
    if at(text, start) == 0x20:
        return start
    end = skip_class(text, skip_ascii_letters(u64, start, stop), stop, LETTER, tables)
    return end if end > start or start == stop else read_character(text, start)[1]


@step
def character_before(text: Array, position: int) -> int:
    """Where the character that ends at a position starts."""
    position -= 1
    while at(text, position) & 0xC0 == 0x80:
        position -= 1
    return position


@step
def class_before(text: Array, position: int, tables: Tables) -> int:
    return at(tables.classes, read_character(text, character_before(text, position))[0])


@step
def spell(text: Array, position: int, stop: int, tables: Tables, work: Workspace) -> int:
    """Write a word's normalized characters and a closing BREAK to the SYMBOLS lane, from its second cell on.

    Returns where they end, or REFUSED.
    """
    size = SYMBOLS * work.room + 1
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
