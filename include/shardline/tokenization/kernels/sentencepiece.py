"""SentencePiece's BPE, which merges characters, writes a space as a mark, and falls back to bytes.

It has no words of its own. Here a word ends where no merge could join two characters, so the ids are the same.
"""

from shardline.jit import Array, at, put, read_character, step
from shardline.tokenization.kernels import bpe
from shardline.tokenization.kernels.layout import (
    MARK_ALWAYS,
    MARK_FIRST,
    MARK_NEVER,
    REFUSED,
    SPACE,
    WORD_MARK,
    Tables,
    Workspace,
)
from shardline.tokenization.kernels.word_cache import WordCache
from shardline.tokenization.kernels.words import skip_ascii_letters

_BLANK = 0x20


@step
def gets_mark(text: Array, position: int, opens_text: bool, tables: Tables) -> bool:
    """Whether a mark goes before what opens a text or follows an added token."""
    if tables.marking == MARK_NEVER or (tables.marking == MARK_FIRST and not opens_text):
        return False
    return tables.marking == MARK_ALWAYS or read_character(text, position)[0] not in (_BLANK, WORD_MARK)


@step
def end_of_word(text: Array, u64: Array, position: int, stop: int, tables: Tables) -> int:
    start = position + (at(text, position) == _BLANK)
    before, position = read_character(text, max(skip_ascii_letters(u64, start, stop) - 1, position))
    while position < stop:
        point, after = read_character(text, position)
        # A seam may be a false alarm, and runs rely on the cut at a space.
        if not bpe.has_seam(before, point, tables) or (point == _BLANK and at(tables.classes, before) != SPACE):
            break
        before, position = point, after
    return position


@step
def encode_word(
    text: Array, u64: Array, start: int, stop: int, is_marked: bool, tables: Tables, cache: WordCache, work: Workspace
) -> int:
    if stop - start + 1 >= work.room:
        return REFUSED
    put(work.cells, 0, at(tables.character_ids, WORD_MARK))
    count = 1 if is_marked else 0
    while start < stop:
        point, after = read_character(text, start)
        if at(tables.character_ids, point) >= 0:
            put(work.cells, count, at(tables.character_ids, point))
            count, start = count + 1, after
        while start < after:
            put(work.cells, count, at(tables.spellings, at(text, start)))
            if at(work.cells, count) < 0:
                return REFUSED
            count, start = count + 1, start + 1
    part = bpe.part_of(work, 0, count)
    for position in range(count - 1):
        bpe.set_rank(position, bpe.rank_of(at(work.cells, position), at(work.cells, position + 1), tables), part)
    return bpe.merge_all(part, tables)
