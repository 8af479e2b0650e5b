"""The arrays that kernels read and write, and the hash table inside them."""

import string
from typing import NamedTuple

import numpy as np

from shardline.jit import GOLDEN, Array, at, kernel, put, shift_right, step, times

REFUSED = -1
"""In place of a position or count: this row is for the reference."""

LETTER, SPACE, ALONE, NUMBER, UPPER, LOWER, COMBINING, UNMATCHED = (1 << bit for bit in range(8))
"""How a character takes part in words. ALONE is punctuation and the like. Only some patterns tell the last four."""
CJK_SHIFT = 8
"""How far the classes are shifted of the characters that DeepSeek sets apart."""
CLASS = np.uint16

WORD_MARK = ord("▁")
MARK_NEVER, MARK_FIRST, MARK_EACH, MARK_ALWAYS = range(4)
"""What gets a mark before it: nothing, a text, also what follows an added token, and those even if they have one."""

AFTER_WORDS, AFTER_INDENTS, AFTER_LINES = (1 << bit for bit in range(3))
"""Where words end as they would at the end of a text: between an ASCII letter or digit and one of `WORD_ENDERS`,
before a space that has an ASCII letter or sign after it, and after the last of some line feeds."""
WORD_ENDERS = string.punctuation.replace("'", "\n")

UNSAFE, REORDERS, JOINS = range(1, 4)
"""How a character may depend on its neighbours: always, after another such mark, or as part of a short grapheme."""

WORD_ROOT, CONTINUATION_ROOT, ADDED_ROOT, FIRST_NODE = range(4)
"""The roots of the tries in `Tables.links`."""

NEEDS_REFERENCE = 1 << 30
"""In place of the id of an added token that depends on what is around it."""

BREAK = -1
"""In a spelling: the word ends here."""

NO_LINK = -1


class Tables(NamedTuple):
    """All that a kernel knows of a tokenizer. Its type is one of `families`."""

    classes: Array
    """By code point."""
    hazards: Array
    """By code point, or of size 1 if there are none."""
    links: Array
    """Keys and values in turn, by open addressing: the tries."""
    link_shift: int
    added_starts: Array
    """By two bytes: whether an added token starts with them. Of size 1 if there are none."""
    added_ranges: Array
    """The least and the greatest in turn of some ranges that hold the added tokens' first bytes."""
    can_cut: bool
    """No added token spans a space between two words."""
    run_ends: int
    spellings: Array = np.zeros(1, np.int32)
    """What each character is normalized to: `spellings[spelling_at[point] : spelling_at[point + 1]]`."""
    spelling_at: Array = np.zeros(1, np.int32)
    merges: Array = np.zeros(1, np.int64)
    """BPE's, by open addressing: two ids and the rank of their merge, in one number."""
    merge_shift: int = 0
    byte_pairs: Array = np.zeros(1, np.int32)
    """BPE's, by two bytes: the rank of their merge, NO_LINK, APART or SEE_SEAMS."""
    seams: Array = np.zeros(1, np.uint8)
    """BPE's, a bit by the hash of two neighbours: whether a merge may join them."""
    character_ids: Array = np.zeros(1, np.int32)
    """SentencePiece BPE's, by code point, or -1."""
    scores: Array = np.zeros(1)
    """Unigram's, by id, and last that of an unknown character."""
    unknown: int = 0
    longest_word: int = 0
    most_digits: int = 0
    has_contractions: bool = True
    marking: int = MARK_NEVER


class Workspace(NamedTuple):
    """Scratch space for one word, in LANES lanes of `room` cells. The first takes its ids."""

    cells: Array
    scores: Array
    """The same memory, as floats."""
    room: int


LANES = 5
SYMBOLS = 1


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


@step
def longest_token(symbols: Array, position: int, stop: int, root: int, tables: Tables) -> tuple[int, int]:
    """The longest token of a trie that starts here, or -1, and where it ends."""
    node, token, end = root, -1, position
    while position < stop:
        link = follow(tables, node, at(symbols, position))
        if link == NO_LINK:
            break
        node, position = child_of(link), position + 1
        if token_of(link) >= 0:
            token, end = token_of(link), position
    return token, end


@kernel
def fill_links(links: Array, link_shift: int, keys: Array, values: Array) -> None:
    for number in range(len(keys)):
        slot = shift_right(times(keys[number], GOLDEN), link_shift) << 1
        while at(links, slot) != NO_LINK:
            slot = slot + 2 & len(links) - 1
        put(links, slot, keys[number])
        put(links, slot + 1, values[number])
