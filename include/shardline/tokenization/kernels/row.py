"""One text to its ids, without special tokens. Both engines call `encode_text`."""

from typing import NamedTuple

from shardline.jit import Array, at, put, read_character, step
from shardline.tokenization.kernels import (
    byte_level,
    families,
    patterns,
    runs,
    screening,
    sentencepiece,
    unigram,
    word_cache,
    wordpiece,
)
from shardline.tokenization.kernels.families import by_family
from shardline.tokenization.kernels.layout import (
    BREAK,
    NEEDS_REFERENCE,
    REFUSED,
    SYMBOLS,
    Tables,
    Workspace,
)
from shardline.tokenization.kernels.word_cache import MOST_IDS, OPEN, PLAIN, SPECIAL, WordCache
from shardline.tokenization.kernels.words import end_of_word, spell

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


_encode_symbols = by_family({families.WordPiece: wordpiece.encode_symbols, families.Unigram: unigram.encode_symbols})


@step
def _encode_spelled(
    text: Array, u64: Array, start: int, stop: int, is_marked: bool, tables: Tables, cache: WordCache, work: Workspace
) -> int:
    end = spell(text, start, stop, tables, work)
    count, first = 0, SYMBOLS * work.room + 1
    for position in range(first, end):
        if at(work.cells, position) == BREAK:  # normalizing may have made several words of it
            if position > first:
                count = _encode_symbols(first, position, tables, work, count)
            first = position + 1
    return REFUSED if end == REFUSED else count


_end_of_word = by_family(
    {
        families.WordPiece: end_of_word,
        families.Unigram: end_of_word,
        families.SentencePieceBpe: sentencepiece.end_of_word,
        families.Gpt2: patterns.gpt2,
        families.Llama3: patterns.llama3,
        families.O200k: patterns.o200k,
        families.DeepSeek: patterns.deepseek,
    }
)
_encode_word = by_family(
    {
        families.WordPiece: _encode_spelled,
        families.Unigram: _encode_spelled,
        families.SentencePieceBpe: sentencepiece.encode_word,
        **dict.fromkeys(families.BYTE_LEVEL, byte_level.encode_word),
    }
)
"""Write a word's ids to the first lane. Returns their count, or REFUSED."""


@step
def _encode_words(
    text: Array,
    u64: Array,
    position: int,
    until: int,
    stop: int,
    is_marked: bool,
    tables: Tables,
    cache: WordCache,
    work: Workspace,
    out: Output,
    size: int,
) -> tuple[int, int]:
    """Append the ids of the words that start before `until`. Returns the position, and the size or REFUSED."""
    while position < until and size < out.enough:
        start = position
        position = _end_of_word(text, u64, start, stop, tables)
        if len(tables.character_ids) > 1 and at(text, start) >= 0xE0 and not is_marked:
            point, after = read_character(text, start)
            if after == position and at(tables.character_ids, point) >= 0:  # most Chinese, and faster than the cache
                put(out.ids, size, at(tables.character_ids, point))
                size += 1
                continue
        sort = OPEN if runs.is_open(text, position, tables) else PLAIN
        key = word_cache.word_key(u64, start, position - start, SPECIAL if is_marked else sort)
        slot = word_cache.slot_of(key)
        if word_cache.holds(cache, slot, key):
            size = word_cache.recall(cache, slot, out.ids, size)
            continue
        count = _encode_word(text, u64, start, position, is_marked, tables, cache, work)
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
    is_marked: bool,
    tables: Tables,
    cache: WordCache,
    work: Workspace,
    out: Output,
    size: int,
) -> int:
    """Append the ids of text that has no added token. Returns the new size, or REFUSED."""
    run = found = 0
    while position < stop and REFUSED < size < out.enough:
        # In a cache that does not learn, most runs would be looked up in vain.
        if run == found and cache.learns and not is_marked:
            wanted_bytes = _BYTES_AN_ID * (out.enough - size)
            run, found = 0, runs.find_runs(cache, u64, position, stop, wanted_bytes, tables)
        end, is_run = min(position + (1 if is_marked else _UNSPACED_BYTES), stop), run < found
        while run < found and size < out.enough:
            end, slot, run = at(cache.runs, 2 * run), at(cache.runs, 2 * run + 1), run + 1
            if end <= position or not word_cache.holds(cache, slot, word_cache.run_key(u64, position, end)):
                break
            position, size = end, word_cache.recall(cache, slot, out.ids, size)
        # The run that was not known, if any. Its last word may reach into the next, which is then not found either.
        start, first = position, size
        position, size = _encode_words(text, u64, start, end, stop, is_marked, tables, cache, work, out, size)
        if is_run and start < position == end and size != REFUSED and not runs.is_open(text, end, tables):
            word_cache.remember(cache, word_cache.run_key(u64, start, end), out.ids, first, size - first)
        is_marked = False
    return size


@step
def encode_text(
    text: Array,
    u64: Array,
    position: int,
    stop: int,
    opens_text: bool,
    limit: int,
    tables: Tables,
    cache: WordCache,
    work: Workspace,
    ids: Array,
    first: int,
) -> int:
    """Write ids from `ids[first]` on, stopping once there are `limit`. Returns their count, or REFUSED.

    `opens_text` is false for the later pieces of a text that was cut.
    """
    if len(tables.hazards) > 1 and not screening.is_safe(text, u64, position, stop, tables):
        return REFUSED
    # Writing starts only before `end`, and one step writes at most a slot's ids and an added token.
    size, end = first, first + stop - position + SPARE_IDS - MOST_IDS - 1
    out = Output(ids, min(first + limit, end), end)
    start = position
    while position < stop and size < out.enough:
        token, token_start, token_end = screening.next_added_token(text, u64, position, stop, tables, cache.learns)
        is_marked = (opens_text or position > start) and sentencepiece.gets_mark(
            text, position, position == start, tables
        )
        size = _encode_runs(text, u64, position, token_start, is_marked, tables, cache, work, out, size)
        if size == REFUSED or token == NEEDS_REFERENCE:
            return REFUSED
        put(ids, size, token)
        size, position = size + (token >= 0), token_end
    return REFUSED if size >= end else min(size - first, limit)
