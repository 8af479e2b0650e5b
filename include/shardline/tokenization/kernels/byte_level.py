"""Byte-level BPE. A word is cut into parts where no merge could join its bytes, and parts are remembered too."""

from shardline.jit import Array, at, load8, put, step
from shardline.tokenization.kernels import bpe, word_cache
from shardline.tokenization.kernels.layout import NO_LINK, REFUSED, WORD_ROOT, Tables, Workspace, longest_token
from shardline.tokenization.kernels.word_cache import MOST_IDS, SPECIAL, WordCache

APART = -2
"""In `Tables.byte_pairs`: no merge joins a token that ends in the one to a token that starts with the other."""
SEE_SEAMS = -3
"""Likewise: only tokens of several bytes do, between wide characters. `Tables.seams` has their nearest 2 or 3 bytes."""


@step
def _rank_of_bytes(text: Array, position: int, tables: Tables) -> int:
    return at(tables.byte_pairs, at(text, position) << 8 | at(text, position + 1))


@step
def _end_of_part(text: Array, u64: Array, start: int, stop: int, tables: Tables) -> int:
    end = start + 1
    while end < stop:
        rank = _rank_of_bytes(text, end - 1, tables)
        if rank == APART:
            break
        if rank == SEE_SEAMS and end - start >= 3:
            before, after = load8(u64, end - 3) & 0xFFFFFF, load8(u64, end) & 0xFFFFFF
            if not bpe.has_seam(before, after, tables) | bpe.has_seam(before >> 8, after & 0xFFFF, tables):
                break
        end += 1
    return end


@step
def _encode_part(text: Array, start: int, part: bpe.Part, tables: Tables) -> int:
    """Returns where the part's ids end, or REFUSED."""
    position = 0
    while position < part.length:
        put(part.cells, part.ids + position, at(tables.spellings, at(text, start + position)))
        if at(part.cells, part.ids + position) < 0:
            return REFUSED
        bpe.set_rank(position, max(_rank_of_bytes(text, start + position, tables), NO_LINK), part)
        position += 1
    return bpe.merge_all(part, tables)


@step
def encode_word(
    text: Array, u64: Array, start: int, stop: int, is_marked: bool, tables: Tables, cache: WordCache, work: Workspace
) -> int:
    if stop - start + MOST_IDS >= work.room:
        return REFUSED
    whole, end = longest_token(text, start, stop, WORD_ROOT, tables)  # the tokens that only skipping merges gives
    if end == stop:
        put(work.cells, 0, whole)
        return 1
    count, length = 0, stop - start
    while start < stop:
        first, end = count, _end_of_part(text, u64, start, stop, tables)
        if end == start + 1 and at(tables.spellings, at(text, start)) >= 0:  # as each space of an indent is in GPT-2
            put(work.cells, count, at(tables.spellings, at(text, start)))
            count, start = count + 1, end
            continue
        key = word_cache.word_key(u64, start, end - start, SPECIAL)
        is_part = end - start < length  # the caller remembers a whole word
        if is_part and word_cache.holds(cache, word_cache.slot_of(key), key):
            count = word_cache.recall_wide(cache, word_cache.slot_of(key), work.cells, count)
        else:
            count = _encode_part(text, start, bpe.part_of(work, count, end - start), tables)
            if count == REFUSED:
                break
            if is_part:
                word_cache.remember(cache, key, work.cells, first, count - first)
        start = end
    return count
