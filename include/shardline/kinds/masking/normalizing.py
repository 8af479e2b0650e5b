"""Texts as a tokenizer's model meets them: each character normalized by itself, and a space wherever a word ends."""

import unicodedata
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from shardline.jit import PADDING, Array, at, copy_bytes, kernel, padded, put, read_character, scratch
from shardline.tokenization.tables.common import CODE_POINTS

_MET, _JOINS, _SHIFTS = 1, 2, 4
"""A character's traits. It may be normalized together with the one before, or put the library's offsets out of step."""


class _Characters(NamedTuple):
    """By code point, but for the spellings, which are end to end."""

    traits: Array
    starts: Array
    sizes: Array
    spellings: Array


@kernel
def _measure(text: Array, stop: int, known: _Characters, is_new: Array) -> int:
    position = size = 0
    while position < stop:
        point, position = read_character(text, position)
        size += at(known.sizes, point)
        if not at(known.traits, point):
            put(is_new, point, True)
            size = -(1 << 62)
    return size


@kernel
def _respell(text: Array, bounds: Array, known: _Characters, spelled: Array, ends: Array, is_sure: Array) -> None:
    ends[0] = size = 0
    for part in range(len(is_sure)):
        position, stop, traits = at(bounds, part), at(bounds, part + 1), 0
        joins = position < stop and at(known.traits, read_character(text, position)[0]) & _JOINS != 0
        while position < stop:
            point, position = read_character(text, position)
            start = at(known.starts, point)
            size = copy_bytes(known.spellings, start, start + at(known.sizes, point), spelled, size)
            traits |= at(known.traits, point)
        ends[part + 1] = size
        # A token's span takes in what vanished between its characters.
        is_sure[part] = not (joins or traits & _SHIFTS or (traits and size == ends[part]))


class Normalizer:
    """Asks the library about each character when it first occurs. Several threads may call it at once."""

    def __init__(self, normalizer: Any, splitter: Any, by_grapheme: bool) -> None:
        """`splitter` is the pre-tokenizer that finds words. `by_grapheme` is for SentencePiece's own normalizer."""
        self._normalize = normalizer.normalize_str if normalizer else str
        self._splitter, self._by_grapheme, self._lock = splitter, by_grapheme, Lock()
        self._spellings = bytearray()
        traits, (starts, sizes) = np.zeros(CODE_POINTS, np.uint8), np.zeros((2, CODE_POINTS), np.int32)
        self._known = _Characters(traits, starts, sizes, padded())

    def spelling(self, text: str) -> str:
        return "".join(self._spaced(each) for character in text for each in self._normalize(character))

    def _spaced(self, character: str) -> str:
        words = [word for word, _ in self._splitter.pre_tokenize_str(f"a{character}a")]
        return character if len(words) == 1 else " " if len(words) == 2 else f" {character} "

    def respelled(self, text: Array, bounds: Array) -> tuple[Array, Array, Array]:
        """The new text and bounds, and which parts are sure to keep their tokens if these match."""
        is_new = np.zeros(CODE_POINTS, bool)
        while (size := _measure(text, bounds[-1], known := self._known, is_new)) < 0:
            self._learn(np.flatnonzero(is_new).tolist())
        spelled, ends = scratch((size + PADDING) & ~7, np.uint8), np.empty_like(bounds)
        _respell(text, bounds, known, spelled, ends, is_sure := np.empty(len(bounds) - 1, bool))
        return spelled, ends, is_sure

    def _learn(self, points: list[int]) -> None:
        with self._lock:
            traits, starts, sizes = self._known.traits.copy(), self._known.starts, self._known.sizes
            for point in (point for point in points if not traits[point]):
                spelling = self.spelling(character := chr(point)).encode()
                starts[point], sizes[point] = len(self._spellings), len(spelling)
                self._spellings += spelling
                # Where that normalizer drops a text's first character, it gives the others their neighbours' offsets.
                shifts = self._by_grapheme and not spelling
                traits[point] = _MET | (_JOINS if _may_join(character) else 0) | (_SHIFTS if shifts else 0)
            self._known = _Characters(traits, starts, sizes, padded(self._spellings))


def _may_join(character: str) -> bool:
    """Marks, modifiers and joiners, and whatever decomposes to one."""
    return unicodedata.category(unicodedata.normalize("NFKD", character)[0]) in ("Mn", "Mc", "Me", "Sk", "Cf", "Cn")
