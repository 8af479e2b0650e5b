"""Runs: one or a few words, such as ` don't` or `.append`, whose ids do not depend on what follows.

Their ends are found many bytes at a time, by ASCII alone. Every family starts a word at a space that follows anything
but a space. `Tables.run_ends` says where else this one does.
"""

from shardline.jit import Array, at, lowest_bit, places_of, plus, prefetch, put, step
from shardline.tokenization.kernels.layout import AFTER_INDENTS, AFTER_LINES, AFTER_WORDS, SPACE, Tables
from shardline.tokenization.kernels.word_cache import BYTES_AHEAD, WordCache, run_key, slot_of
from shardline.tokenization.kernels.words import class_before

_BLOCK = 62
"""Of 64 bytes, those that have both neighbours among them."""


@step
def _ends_in_block(u64: Array, block: int, tables: Tables) -> int:
    """A bit for each byte from `block` on, set where a run ends before it."""
    first = block - 1
    blanks, visible = places_of(u64, first, 0x20, 0x20), places_of(u64, first, 0x21, 0x7E)
    digits, line_ends = places_of(u64, first, 0x30, 0x39), places_of(u64, first, 0x0A, 0x0A)
    low = places_of(u64, first, 0, 0x20)
    ends = ~low & blanks >> 1
    if tables.run_ends & AFTER_WORDS:
        words = digits | places_of(u64, first, 0x41, 0x5A) | places_of(u64, first, 0x61, 0x7A)
        ends |= words & (visible & ~words & ~places_of(u64, first, 0x27, 0x27) | line_ends) >> 1
    if tables.run_ends & AFTER_INDENTS:
        ends |= blanks >> 1 & (visible & ~digits) >> 2
    if tables.run_ends & AFTER_LINES:
        ends |= line_ends & ~line_ends >> 1
    return ends & (1 << _BLOCK) - 1


@step
def is_open(text: Array, end: int, tables: Tables) -> bool:
    """Whether a word may go on, or be cut otherwise, past what looks like the end of a run."""
    return at(text, end - 1) > 0x20 and class_before(text, end, tables) == SPACE


@step
def find_runs(cache: WordCache, u64: Array, position: int, stop: int, most: int, tables: Tables) -> int:
    """List where the next runs end, and their slots, and start fetching those. Returns how many there are.

    Waiting for memory is most of the cost of a lookup, and this way many lookups wait together.
    """
    count, block, last = 0, position + 1, min(stop, position + 1 + min(most, BYTES_AHEAD))
    while block <= last:
        ends = _ends_in_block(u64, block, tables)
        if stop - block <= _BLOCK:  # no end may rest on a byte past the text
            ends = (ends & ~(-1 << stop - block) >> 1 | 1 << stop - block) & (1 << _BLOCK) - 1
        while ends:
            end = block + lowest_bit(ends)
            slot = slot_of(run_key(u64, position, end))
            prefetch(cache.keys, slot)
            put(cache.runs, 2 * count, end)
            put(cache.runs, 2 * count + 1, slot)
            count, position, ends = count + 1, end, ends & plus(ends, -1)
        block += _BLOCK
    return count
