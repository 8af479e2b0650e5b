"""One text to its ids, without special tokens. Both drivers call `encode_text`."""

from shardline.jit import Array, at, put, step
from shardline.tokenization.kernels import word_cache, wordpiece
from shardline.tokenization.kernels.layout import BREAK, REFUSED, SYMBOLS, Tables, Work
from shardline.tokenization.kernels.word_cache import LONGEST_WORD, MOST_IDS, WordCache
from shardline.tokenization.kernels.words import next_word, spell

SPARE_IDS = 24
"""A text's ids get one place a byte, and this many more. The rare text that needs more is refused."""


@step
def _encode_word(text: Array, start: int, stop: int, tables: Tables, work: Work) -> int:
    """Write a word's ids to the IDS lane. Returns their count, or REFUSED."""
    end = spell(text, start, stop, tables, work)
    if end == REFUSED:
        return REFUSED
    count, first = 0, SYMBOLS * work.room
    for position in range(first, end):
        if at(work.cells, position) == BREAK:
            if position > first:
                count = wordpiece.encode_symbols(first, position, tables, work, count)
            first = position + 1
    return count


@step
def encode_text(
    text: Array,
    words: Array,
    position: int,
    stop: int,
    limit: int,
    tables: Tables,
    cache: WordCache,
    learn: bool,
    work: Work,
    out: Array,
    first: int,
) -> int:
    """Write ids from `out[first]` on, stopping once there are `limit`. Returns their count, or REFUSED."""
    size, last = first, first + stop - position + SPARE_IDS - MOST_IDS
    enough = min(first + limit, last)
    while position < stop and size < enough:
        start, position = next_word(text, words, position, stop, tables)
        if position == REFUSED:
            return REFUSED
        length = position - start
        key = word_cache.key_of(words, start, length)
        slot = word_cache.slot_of(key)
        if word_cache.holds(cache, slot, key, length):
            size = word_cache.recall(cache, slot, out, size)
            continue
        count = _encode_word(text, start, position, tables, work)
        if count == REFUSED or size + count > last:
            return REFUSED
        if learn and length <= LONGEST_WORD and count <= MOST_IDS:
            word_cache.remember(cache, slot, key, work.cells, count)
        for offset in range(count):
            put(out, size + offset, at(work.cells, offset))
        size += count
    return REFUSED if size >= last else min(size - first, limit)
