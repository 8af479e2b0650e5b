"""The regular expressions by which byte-level BPE cuts text into words. Each function gives where a word ends."""

from shardline.jit import Array, at, read_character, step
from shardline.tokenization.kernels.layout import ALONE, BPE_GPT2, LETTER, NUMBER, SPACE, Tables
from shardline.tokenization.kernels.words import character_before, skip_ascii_letters, skip_class

_LF, _CR, _BLANK, _APOSTROPHE = b"\n\r '"
_ONE_LETTER = tuple(b"stmd")
_TWO_LETTERS = tuple(first << 8 | second for first, second in (b"re", b"ve", b"ll"))


@step
def _class_at(text: Array, position: int, stop: int, tables: Tables) -> int:
    return at(tables.classes, read_character(text, position)[0]) if position < stop else -1


@step
def _contraction(text: Array, position: int, stop: int, case_bit: int) -> int:
    """'s|'t|'re|'ve|'m|'ll|'d, or `position` if none is here."""
    if at(text, position) != _APOSTROPHE:
        return position
    first, second = at(text, position + 1) | case_bit, at(text, position + 2) | case_bit
    if position + 2 <= stop and first in _ONE_LETTER:
        return position + 2
    return position + 3 if position + 3 <= stop and first << 8 | second in _TWO_LETTERS else position


@step
def _spaces(text: Array, position: int, stop: int, tables: Tables, digits_end_text: bool) -> int:
    r"""\s+(?!\S)|\s+, which leaves the last space of a run to the word after it."""
    end = skip_class(text, position, stop, SPACE, tables)
    if end == stop or (digits_end_text and _class_at(text, end, stop, tables) == NUMBER):
        return end
    last = character_before(text, end)
    return last if last > position else end


@step
def _gpt2(text: Array, position: int, stop: int, tables: Tables) -> int:
    r"""Contractions| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|spaces, maybe after each digit was set apart."""
    end = _contraction(text, position, stop, 0)
    if end > position:
        return end
    start = position + (at(text, position) == _BLANK)
    kind, digits_apart = _class_at(text, start, stop, tables), tables.most_digits == 1
    if kind == NUMBER and digits_apart:
        return start if start > position else read_character(text, start)[1]
    if kind in (LETTER, NUMBER, ALONE):
        return skip_class(text, start, stop, kind, tables)
    return _spaces(text, position, stop, tables, digits_apart)


@step
def _llama3(text: Array, position: int, stop: int, tables: Tables) -> int:
    r"""Contractions|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|spaces"""
    end = _contraction(text, position, stop, 0x20)
    if end > position:
        return end
    point, after = read_character(text, position)
    kind, following = at(tables.classes, point), _class_at(text, after, stop, tables)
    if kind == NUMBER:
        for _ in range(tables.most_digits):
            if _class_at(text, end, stop, tables) == NUMBER:
                end = read_character(text, end)[1]
        return end
    if kind == LETTER or (following == LETTER and point not in (_LF, _CR)):
        return skip_class(text, after, stop, LETTER, tables)
    if kind == ALONE or (following == ALONE and point == _BLANK):
        end = skip_class(text, after, stop, ALONE, tables)
        while end < stop and at(text, end) in (_LF, _CR):
            end += 1
        return end
    end = skip_class(text, position, stop, SPACE, tables)
    while end > position and at(text, end - 1) not in (_LF, _CR):
        end -= 1
    return end if end > position else _spaces(text, position, stop, tables, False)


@step
def end_of_word(text: Array, u64: Array, position: int, stop: int, tables: Tables) -> int:
    start = position + (at(text, position) == _BLANK)
    end = skip_ascii_letters(u64, start, stop)
    if end > start:  # most words, and the same in every pattern
        return skip_class(text, end, stop, LETTER, tables)
    return _gpt2(text, position, stop, tables) if tables.family == BPE_GPT2 else _llama3(text, position, stop, tables)
