"""One text to its ids, without special tokens. Both engines call `encode_text`."""

from typing import NamedTuple

from shardline.jit import Array, at, put, step
from shardline.tokenization.kernels import bpe, patterns, screening, unigram, word_cache, wordpiece
from shardline.tokenization.kernels.layout import (
    BPE_GPT2,
    BREAK,
    NEEDS_REFERENCE,
    REFUSED,
    SPACE,
    SYMBOLS,
    WORDPIECE,
    Tables,
    Workspace,
)
from shardline.tokenization.kernels.word_cache import MOST_IDS, WordCache
from shardline.tokenization.kernels.words import class_before, end_of_word, spell

SPARE_IDS = 24
"""A text's ids get one place a byte, and this many more. The rare text that needs more is refused."""
_BYTES_AN_ID = 8
"""A generous guess, so that text which will be cut off is seldom searched."""
_UNSPACED_BYTES = 1024
"""How much is taken word by word where no space is in sight."""


class Output(NamedTuple):
    ids: Array
    enough: int
    """Ids past this position would be cut off."""
    end: int


@step
def _encode_word(text: Array, start: int, stop: int, tables: Tables, work: Workspace) -> int:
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
    u64: Array,
    position: int,
    until: int,
    stop: int,
    tables: Tables,
    cache: WordCache,
    work: Workspace,
    out: Output,
    size: int,
) -> tuple[int, int]:
    """Append the ids of the words that start before `until`. Returns the position, and the size or REFUSED."""
    while position < until and size < out.enough:
        start = position
        if tables.family >= BPE_GPT2:
            position = patterns.end_of_word(text, u64, start, stop, tables)
        else:
            position = end_of_word(text, u64, start, stop, tables)
        key = word_cache.word_key(u64, start, position - start, class_before(text, position, tables) == SPACE)
        slot = word_cache.slot_of(key)
        if word_cache.holds(cache, slot, key):
            size = word_cache.recall(cache, slot, out.ids, size)
            continue
        count = _encode_word(text, start, position, tables, work)
        if count == REFUSED or size + count > out.end:
            return position, REFUSED
        for offset in range(count):
            put(out.ids, size + offset, at(work.cells, offset))
        word_cache.remember(cache, key, out.ids, size, count)
        size += count
    return position, size


@step
def _encode_runs(
    text: Array,
    u64: Array,
    position: int,
    stop: int,
    tables: Tables,
    cache: WordCache,
    work: Workspace,
    out: Output,
    size: int,
) -> int:
    """Append the ids of text that has no added token. Returns the new size, or REFUSED."""
    run = runs = 0
    while position < stop and REFUSED < size < out.enough:
        if run == runs and cache.learns:  # in one that does not, most runs would be looked up in vain
            wanted_bytes = _BYTES_AN_ID * (out.enough - size)
            run, runs = 0, word_cache.find_runs(cache, u64, position, stop, wanted_bytes)
        end = min(position + _UNSPACED_BYTES, stop)
        while run < runs and size < out.enough:
            end, slot, run = at(cache.runs, 2 * run), at(cache.runs, 2 * run + 1), run + 1
            if end <= position or not word_cache.holds(cache, slot, word_cache.run_key(u64, position, end)):
                break
            position, size = end, word_cache.recall(cache, slot, out.ids, size)
        # The run that was not known, if any. Its last word may reach into the next, which is then not found either.
        start, first = position, size
        position, size = _encode_words(text, u64, start, end, stop, tables, cache, work, out, size)
        if start < position == end and size != REFUSED and class_before(text, end, tables) != SPACE:
            word_cache.remember(cache, word_cache.run_key(u64, start, end), out.ids, first, size - first)
    return size


@step
def encode_text(
    text: Array,
    u64: Array,
    position: int,
    stop: int,
    limit: int,
    tables: Tables,
    cache: WordCache,
    work: Workspace,
    ids: Array,
    first: int,
) -> int:
    """Write ids from `ids[first]` on, stopping once there are `limit`. Returns their count, or REFUSED."""
    if len(tables.hazards) > 1 and not screening.is_safe(text, u64, position, stop, tables):
        return REFUSED
    # Writing starts only before `end`, and one step writes at most a slot's ids and an added token.
    size, end = first, first + stop - position + SPARE_IDS - MOST_IDS - 1
    out = Output(ids, min(first + limit, end), end)
    while position < stop and size < out.enough:
        token, token_start, token_end = screening.next_added_token(text, position, stop, tables)
        size = _encode_runs(text, u64, position, token_start, tables, cache, work, out, size)
        if size == REFUSED or token == NEEDS_REFERENCE:
            return REFUSED
        put(ids, size, token)
        size, position = size + (token >= 0), token_end
    return REFUSED if size >= end else min(size - first, limit)
