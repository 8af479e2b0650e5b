"""One text to its ids, without special tokens. Both drivers call `encode_text`."""

from typing import NamedTuple

from shardline.jit import Array, at, put, step
from shardline.tokenization.kernels import bpe, patterns, screening, unigram, word_cache, wordpiece
from shardline.tokenization.kernels.layout import (
    BPE_GPT2,
    BREAK,
    NEEDS_REFERENCE,
    REFUSED,
    SYMBOLS,
    WORDPIECE,
    Tables,
    Work,
)
from shardline.tokenization.kernels.word_cache import LONGEST_WORD, MOST_IDS, WordCache
from shardline.tokenization.kernels.words import next_word, spell

SPARE_IDS = 24
"""A text's ids get one place a byte, and this many more. The rare text that needs more is refused."""


class Output(NamedTuple):
    ids: Array
    enough: int
    """Ids past this position would be cut off."""
    end: int


@step
def _encode_word(text: Array, start: int, stop: int, tables: Tables, work: Work) -> int:
    """Write a word's ids to the first lane. Returns their count, or REFUSED."""
    if tables.family >= BPE_GPT2:
        return bpe.encode_bytes(text, start, stop, tables, work)
    end = spell(text, start, stop, tables, work)
    count, first = 0, SYMBOLS * work.room + 1
    for position in range(first, end):
        if at(work.cells, position) == BREAK:  # normalizing may have made several words of it
            if position > first and tables.family == WORDPIECE:
                count = wordpiece.encode_symbols(first, position, tables, work, count)
            elif position > first:
                count = unigram.encode_symbols(first, position, tables, work, count)
            first = position + 1
    return REFUSED if end == REFUSED else count


@step
def _encode_words(
    text: Array,
    words: Array,
    position: int,
    stop: int,
    tables: Tables,
    cache: WordCache,
    work: Work,
    out: Output,
    size: int,
) -> int:
    """Append the ids of text that has no added token. Returns the new size, or REFUSED."""
    while position < stop and size < out.enough:
        if tables.family >= BPE_GPT2:
            start, position = position, patterns.end_of_word(text, words, position, stop, tables)
        else:
            start, position = next_word(text, words, position, stop, tables)
        length = position - start
        key = word_cache.key_of(words, start, length)
        slot = word_cache.slot_of(key)
        if word_cache.holds(cache, slot, key):
            size = word_cache.recall(cache, slot, out.ids, size)
            continue
        count = _encode_word(text, start, position, tables, work) if length else 0
        if count == REFUSED or size + count > out.end:
            return REFUSED
        if cache.learns and length <= LONGEST_WORD and count <= MOST_IDS:
            word_cache.remember(cache, slot, key, work.cells, count)
        for offset in range(count):
            put(out.ids, size + offset, at(work.cells, offset))
        size += count
    return size


@step
def encode_text(
    text: Array,
    words: Array,
    position: int,
    stop: int,
    limit: int,
    tables: Tables,
    cache: WordCache,
    work: Work,
    ids: Array,
    first: int,
) -> int:
    """Write ids from `ids[first]` on, stopping once there are `limit`. Returns their count, or REFUSED."""
    if len(tables.hazards) > 1 and not screening.is_safe(text, words, position, stop, tables):
        return REFUSED
    size, end = first, first + stop - position + SPARE_IDS - MOST_IDS - 1
    out = Output(ids, min(first + limit, end), end)
    while position < stop and size < out.enough:
        token, token_start, token_end = screening.next_added_token(text, position, stop, tables)
        size = _encode_words(text, words, position, token_start, tables, cache, work, out, size)
        if size == REFUSED or token == NEEDS_REFERENCE:
            return REFUSED
        put(ids, size, token)
        size, position = size + (token >= 0), token_end
    return REFUSED if size >= end else min(size - first, limit)
