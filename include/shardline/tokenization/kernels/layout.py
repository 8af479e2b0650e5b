"""The arrays that kernels read and write, and the hash table inside them."""

from typing import NamedTuple

from shardline.jit import GOLDEN, Array, at, kernel, put, shift_right, step, times

REFUSED = -1
"""In place of a position or count: this row is for the reference."""

WORDPIECE = 0

# How a character takes part in words.
LETTER, SPACE, ALONE, UNSAFE = range(4)

BREAK = -1
"""In a spelling: the word ends here."""

NO_LINK = -1


class Tables(NamedTuple):
    """All that a kernel knows of a tokenizer."""

    family: int
    classes: Array
    """By code point."""
    spellings: Array
    """What each character is normalized to: `spellings[spelling_at[point] : spelling_at[point + 1]]`."""
    spelling_at: Array
    links: Array
    """Keys and values in turn, by open addressing. It holds the vocabulary as a trie."""
    link_shift: int
    unknown: int
    longest_word: int


class Work(NamedTuple):
    """Scratch space for one word, in LANES lanes of `room` cells."""

    cells: Array
    room: int


LANES = 2
IDS, SYMBOLS = range(LANES)


@step
def pair(high: int, low: int) -> int:
    return high << 32 | low


@step
def follow(tables: Tables, first: int, second: int) -> int:
    """The value linked to two numbers, or NO_LINK."""
    key = pair(first, second)
    slot = shift_right(times(key, GOLDEN), tables.link_shift) << 1
    while at(tables.links, slot) != key and at(tables.links, slot) != NO_LINK:
        slot = slot + 2 & len(tables.links) - 1
    return at(tables.links, slot + 1)


@step
def child_of(link: int) -> int:
    return link >> 32


@step
def token_of(link: int) -> int:
    """The token that ends at a trie node, or -1."""
    return (link & 0xFFFFFFFF) - 1


@kernel
def fill_links(links: Array, link_shift: int, keys: Array, values: Array) -> None:
    for number in range(len(keys)):
        slot = shift_right(times(keys[number], GOLDEN), link_shift) << 1
        while at(links, slot) != NO_LINK:
            slot = slot + 2 & len(links) - 1
        put(links, slot, keys[number])
        put(links, slot + 1, values[number])
