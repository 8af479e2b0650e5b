"""The start of each text, as py3langid reads it: in lower case if it is all capitals, and in NFC."""

import sys
import unicodedata

import numpy as np
import pyarrow as pa

from shardline.jit import (
    ONES,
    PADDING,
    Array,
    at,
    copy_bytes,
    kernel,
    load8,
    lowest_bit,
    places_of,
    plus,
    read_character,
    scratch,
    shift_right,
    text_buffers,
    texts_from,
    times,
)

LANGUAGE_CHARS = 1000
"""How much of a text is enough to tell its language."""
_LOWER, _UPPER, _UNSTABLE = 1, 2, 4
"""A character's traits. NFC may change a text only if it has an unstable one."""


def character_traits() -> Array:
    """By code point."""
    traits = np.zeros(sys.maxunicode + 1, np.uint8)
    for point in range(len(traits)):
        if unicodedata.category(character := chr(point)) not in ("Cn", "Co", "Cs"):
            is_unstable = unicodedata.combining(character) or not unicodedata.is_normalized("NFC", character)
            traits[point] |= _LOWER if character.islower() else _UPPER if character.isupper() else 0
            traits[point] |= _UNSTABLE if is_unstable else 0
            for follower in unicodedata.normalize("NFD", character)[1:]:
                traits[ord(follower)] |= _UNSTABLE
    return traits


@kernel
def _cut(text: Array, u64: Array, offsets: Array, starts: Array, ends: Array) -> None:
    ends[0] = 0
    for row in range(len(ends) - 1):
        position, stop, left = at(offsets, row), at(offsets, row + 1), LANGUAGE_CHARS
        if stop - position > left:
            while left >= 8 and position + 8 <= stop:
                eight = load8(u64, position)
                continuing = shift_right(eight, 7) & ~shift_right(eight, 6) & ONES
                position, left = position + 8, left - 8 + shift_right(times(continuing, ONES), 56)
            while position < stop and (left or at(text, position) & 0xC0 == 0x80):
                position, left = position + 1, left - (at(text, position) & 0xC0 != 0x80)
            stop = position
        ends[row + 1] = copy_bytes(text, at(offsets, row), stop, starts, at(ends, row))


def starts_of(texts: pa.Array) -> pa.Array:
    """A missing text is empty."""
    text, offsets = text_buffers(texts.fill_null(""))
    starts, ends = scratch(min(len(text), 4 * LANGUAGE_CHARS * len(texts)) + PADDING, np.uint8), np.empty_like(offsets)
    _cut(text, text.view(np.int64), offsets, starts, ends)
    return texts_from(ends, starts)


@kernel
def _screen(text: Array, u64: Array, offsets: Array, characters: Array, may_change: Array) -> None:
    for row in range(len(may_change)):
        stop, traits = at(offsets, row + 1), 0
        for position in range(at(offsets, row), stop, 64):
            own = shift_right(-1, max(position + 64 - stop, 0))
            traits |= _LOWER if places_of(u64, position, ord("a"), ord("z")) & own else 0
            traits |= _UPPER if places_of(u64, position, ord("A"), ord("Z")) & own else 0
            leads = places_of(u64, position, 0xC0, 0xFF) & own
            while leads:
                traits |= at(characters, read_character(text, position + lowest_bit(leads))[0])
                leads &= plus(leads, -1)
        may_change[row] = traits & _UNSTABLE or traits == _UPPER


def prepared(texts: pa.Array, characters: Array) -> pa.Array:
    text, offsets = text_buffers(texts)
    _screen(text, text.view(np.int64), offsets, characters, may_change := np.empty(len(texts), bool))
    if not may_change.any():
        return texts
    given = texts.filter(may_change).to_pylist()
    changed = [unicodedata.normalize("NFC", each.lower() if each.isupper() else each) for each in given]
    order = np.where(may_change, len(texts) + np.cumsum(may_change) - 1, np.arange(len(texts)))
    return pa.concat_arrays([texts, pa.array(changed, texts.type)]).take(order)
