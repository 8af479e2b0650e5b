"""The regular expressions by which byte-level BPE cuts text into words. Each function gives where a word ends."""

from shardline.jit import Array, at, read_character, step
from shardline.tokenization.kernels.layout import (
    ALONE,
    CJK_SHIFT,
    COMBINING,
    LETTER,
    LOWER,
    NUMBER,
    SPACE,
    UNMATCHED,
    UPPER,
    Tables,
)
from shardline.tokenization.kernels.words import character_before, skip_ascii_letters, skip_class

_LF, _CR, _BLANK, _APOSTROPHE, _SLASH = b"\n\r '/"
_CJK = 0xFF << CJK_SHIFT
_ONE_LETTER = tuple(b"stmd")
_TWO_LETTERS = tuple(first << 8 | second for first, second in (b"re", b"ve", b"ll"))


@step
def _class_at(text: Array, position: int, stop: int, tables: Tables) -> int:
    return at(tables.classes, read_character(text, position)[0]) if position < stop else 0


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
def _spaces(text: Array, position: int, stop: int, tables: Tables, ending: int) -> int:
    r"""\s+(?!\S)|\s+, which leaves the last space of a run to the word after it, unless that was set apart."""
    end = skip_class(text, position, stop, SPACE, tables)
    if end == stop or _class_at(text, end, stop, tables) & ending:
        return end
    last = character_before(text, end)
    return last if last > position else end


@step
def _lines_or_spaces(text: Array, position: int, stop: int, tables: Tables, ending: int) -> int:
    r"""\s*[\r\n]+|spaces"""
    end = skip_class(text, position, stop, SPACE, tables)
    while end > position and at(text, end - 1) not in (_LF, _CR):
        end -= 1
    return end if end > position else _spaces(text, position, stop, tables, ending)


@step
def _digits(text: Array, position: int, stop: int, tables: Tables) -> int:
    for _ in range(tables.most_digits):
        if _class_at(text, position, stop, tables) == NUMBER:
            position = read_character(text, position)[1]
    return position


@step
def _line_ends(text: Array, position: int, stop: int, also: int) -> int:
    while position < stop and at(text, position) in (_LF, _CR, also):
        position += 1
    return position


@step
def _plain_word(text: Array, u64: Array, position: int, stop: int, kinds: int, tables: Tables) -> int:
    """Most words: maybe a space, an ASCII letter and more letters. Or `position` if none is here."""
    start = position + (at(text, position) == _BLANK)
    end = skip_ascii_letters(u64, start, stop)
    return skip_class(text, end, stop, kinds, tables) if end > start else position


@step
def gpt2(text: Array, u64: Array, position: int, stop: int, tables: Tables) -> int:
    r"""Contractions| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|spaces, maybe after each digit was set apart."""
    end = max(_plain_word(text, u64, position, stop, LETTER, tables), _contraction(text, position, stop, 0))
    if end > position:
        return end
    start = position + (at(text, position) == _BLANK)
    kind, digits_apart = _class_at(text, start, stop, tables), tables.most_digits == 1
    if kind == NUMBER and digits_apart:
        return start if start > position else read_character(text, start)[1]
    if kind & (LETTER | NUMBER | ALONE):
        return skip_class(text, start, stop, kind, tables)
    return _spaces(text, position, stop, tables, NUMBER * digits_apart)


@step
def llama3(text: Array, u64: Array, position: int, stop: int, tables: Tables) -> int:
    r"""Contractions|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|spaces"""
    end = max(_plain_word(text, u64, position, stop, LETTER, tables), _contraction(text, position, stop, 0x20))
    if end > position:
        return end
    point, after = read_character(text, position)
    kind, following = at(tables.classes, point), _class_at(text, after, stop, tables)
    if kind == NUMBER:
        return _digits(text, position, stop, tables)
    if kind == LETTER or (following == LETTER and point not in (_LF, _CR)):
        return skip_class(text, after, stop, LETTER, tables)
    if kind == ALONE or (following == ALONE and point == _BLANK):
        return _line_ends(text, skip_class(text, after, stop, ALONE, tables), stop, _LF)
    return _lines_or_spaces(text, position, stop, tables, 0)


@step
def _cased_letters(text: Array, position: int, stop: int, tables: Tables) -> int:
    """Upper*Lower+|Upper+Lower*, where marks and letters with no case count as both."""
    last_of_both = 0
    while position < stop:
        point, after = read_character(text, position)
        kind = at(tables.classes, point)
        if kind == LOWER:
            return skip_class(text, after, stop, LOWER | LETTER | COMBINING, tables)
        if kind & (LETTER | COMBINING):
            last_of_both = after
        elif kind != UPPER:
            break
        position = after
    return last_of_both if last_of_both else position


@step
def o200k(text: Array, u64: Array, position: int, stop: int, tables: Tables) -> int:
    r"""[^\r\n\p{L}\p{N}]?(cased letters)(contraction)?|digits| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|spaces"""
    point, after = read_character(text, position)
    kind = at(tables.classes, point)
    if kind == NUMBER:
        return _digits(text, position, stop, tables)
    start = after if kind & (SPACE | ALONE) and point not in (_LF, _CR) else position
    end = _cased_letters(text, start, stop, tables)
    if end > start:
        return _contraction(text, end, stop, 0x20) if tables.has_contractions else end
    if kind == ALONE or (point == _BLANK and _class_at(text, after, stop, tables) == ALONE):
        return _line_ends(text, skip_class(text, after, stop, ALONE | COMBINING, tables), stop, _SLASH)
    return _lines_or_spaces(text, position, stop, tables, 0)


@step
def _unmatched(text: Array, position: int, stop: int, shift: int, tables: Tables) -> int:
    """What lies between two matches. Its last character goes with any letters after it."""
    end = skip_class(text, position, stop, UNMATCHED << shift, tables)
    return character_before(text, end) if _class_at(text, end, stop, tables) == LETTER << shift else end


@step
def deepseek(text: Array, u64: Array, position: int, stop: int, tables: Tables) -> int:
    r"""[ASCII punctuation][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|spaces

    This is after digits, then Chinese and Japanese characters, were set apart. Marks have the class of letters.
    """
    end = _plain_word(text, u64, position, stop, LETTER, tables)
    if end > position:
        return end
    point, after = read_character(text, position)
    shift = CJK_SHIFT if at(tables.classes, point) & _CJK else 0
    kind, following = at(tables.classes, point) >> shift, _class_at(text, after, stop, tables) >> shift
    if kind == NUMBER:
        return _digits(text, position, stop, tables)
    if kind == LETTER or (following == LETTER and kind != ALONE and point not in (_LF, _CR)):
        return skip_class(text, after, stop, LETTER << shift, tables)
    if kind == ALONE and following == LETTER and point | at(text, after) < 0x80:
        while skip_ascii_letters(u64, after, stop) > after:
            after = skip_ascii_letters(u64, after, stop)
        return after
    if kind == ALONE or (following == ALONE and point == _BLANK):
        end = skip_class(text, after, stop, ALONE << shift, tables)
        return end if shift else _line_ends(text, end, stop, _LF)
    if kind == SPACE:
        return _lines_or_spaces(text, position, stop, tables, NUMBER | _CJK)
    return _unmatched(text, position, stop, shift, tables)
