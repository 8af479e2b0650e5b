"""What the table builders share: questions about every code point, and the trie."""

import string
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from tokenizers import normalizers

from shardline.jit import Array
from shardline.tokenization.kernels.layout import (
    AFTER_INDENTS,
    AFTER_WORDS,
    ALONE,
    BREAK,
    CLASS,
    FIRST_NODE,
    LETTER,
    LOWER,
    NO_LINK,
    SPACE,
    UPPER,
    WORD_ENDERS,
    Tables,
    fill_links,
    pair,
)

CODE_POINTS = 0x110000


class NoKernel(Exception):
    """No kernel is known to be exact for this tokenizer."""


@cache
def every_character() -> list[str]:
    """By code point. Surrogates never occur in UTF-8, so a letter stands in for them."""
    return ["a" if 0xD800 <= point < 0xE000 else chr(point) for point in range(CODE_POINTS)]


def points_of(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


def steps_of(component: dict[str, Any] | None) -> list[dict[str, Any]]:
    """A normalizer or pre-tokenizer as a flat list."""
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    return [
        step
        for part in component.get("normalizers", []) + component.get("pretokenizers", [])
        for step in steps_of(part)
    ]


def normalized(normalizer: Any) -> tuple[Array, Array]:
    """The code points that each character becomes by itself, end to end, and their offsets."""
    results = list(map(normalizer.normalize_str, every_character())) if normalizer else every_character()
    return points_of("".join(results)), offsets_of(np.fromiter(map(len, results), np.int64))


def offsets_of(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)])


def any_in_each(flags: Array, offsets: Array) -> Array:
    return np.diff(offsets_of(flags)[offsets]) > 0


def word_edges(pre_tokenizer: Any, neighbour: str) -> tuple[Array, Array]:
    """By code point, between two neighbours: whether it is dropped, and whether it starts a word."""
    dropped, starts = [], []
    for first in range(0, CODE_POINTS, 1 << 12):
        probe = neighbour + neighbour.join(every_character()[first : first + (1 << 12)]) + neighbour
        begins, ends = np.array([span for _, span in pre_tokenizer.pre_tokenize_str(probe)]).T
        opened, closed = np.bincount(begins, minlength=len(probe) + 1), np.bincount(ends, minlength=len(probe) + 1)
        dropped.append(np.cumsum(opened - closed)[1:-1:2] == 0)
        starts.append(opened[1:-1:2] > 0)
    return np.concatenate(dropped), np.concatenate(starts)


def with_breaks(points: Array, offsets: Array, is_space: Array, stands_alone: Array) -> tuple[Array, Array]:
    """Normalized characters as spellings: a space becomes BREAK, and one that stands alone gets one on each side."""
    alone = stands_alone[points]
    places = offsets_of(np.where(alone, 3, 1))
    spellings = np.full(places[-1], BREAK, np.int32)
    spellings[places[:-1] + alone] = np.where(is_space[points], BREAK, points)
    return spellings, places[offsets].astype(np.int32)


@cache
def reordering_marks() -> Array:
    """By code point: whether decomposing may move it, or part of it, past a neighbour."""
    nfd = normalizers.NFD().normalize_str
    first, last = "\u0334", "\u0345"  # any other mark is sorted after the one or before the other
    return np.array([nfd(last + each + first) != last + nfd(each) + first for each in every_character()])


@cache
def composing_marks() -> Array:
    """By code point: whether it, or what it decomposes to, may be composed with the character before."""
    points, offsets = normalized(normalizers.NFD())
    follows = np.zeros(CODE_POINTS, bool)
    follows[np.delete(points, offsets[:-1])] = True
    return follows[points[offsets[:-1]]]


def classes_of(spellings: Array, spelling_at: Array) -> Array:
    """A character whose spelling has a BREAK at both ends is a word of its own, or else a space."""
    fenced = np.diff(spelling_at) > 0
    fenced[fenced] = (spellings[spelling_at[:-1][fenced]] == BREAK) & (spellings[spelling_at[1:][fenced] - 1] == BREAK)
    classes = np.where(fenced, np.where(any_in_each(spellings != BREAK, spelling_at), ALONE, SPACE), LETTER)
    return classes.astype(CLASS)


class Links:
    """Gathers the entries of `Tables.links`."""

    def __init__(self) -> None:
        self.entries: dict[int, int] = {}
        self._next_node = FIRST_NODE

    def add_token(self, root: int, symbols: Iterable[int], token: int) -> None:
        node, key = root, None
        for symbol in symbols:
            key = pair(node, symbol)
            if key not in self.entries:
                self.entries[key] = pair(self._next_node, 0)
                self._next_node += 1
            node = self.entries[key] >> 32
        if key is not None:
            self.entries[key] = pair(node, token + 1)

    def table(self) -> tuple[Array, int]:
        bits = (2 * len(self.entries) + 1).bit_length()
        links = np.full(2 << bits, NO_LINK, np.int64)
        fill_links(links, 64 - bits, np.fromiter(self.entries, np.int64), np.fromiter(self.entries.values(), np.int64))
        return links, 64 - bits


def tables_of(
    family: type[Tables], classes: Array, hazards: Array, links: Links, added: tuple[Array, Array, bool], **rest: Any
) -> Tables:
    letters = points_of(string.ascii_letters)
    if hazards[:128].any() or not (classes[letters] & (LETTER | UPPER | LOWER)).all() or classes[ord(" ")] != SPACE:
        raise NoKernel("it treats ASCII in an unusual way")  # the kernels pass over that without asking
    ends_words = (classes[points_of(WORD_ENDERS)] & (ALONE | SPACE)).all()
    run_ends = AFTER_INDENTS | (AFTER_WORDS if ends_words else 0)
    fields = classes, hazards if hazards.any() else hazards[:1], *links.table(), *added, run_ends
    return family(*fields, **rest)
