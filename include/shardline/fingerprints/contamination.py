"""Finds the rows that share a long n-gram with evaluation data, or hold the whole of a shorter text of it."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from shardline.fingerprints.hashing import Buffers, buffers_of
from shardline.fingerprints.shingles import ngrams_of
from shardline.fingerprints.short_texts import is_telling, is_unspaced, user_turns
from shardline.jit import GOLDEN, Array

_FILTER_BITS = 24
_REPEATS_OF_A_TEMPLATE = 20
"""A text that this many evaluation rows have is an instruction or an option, and no question."""
_LETTERS_OF_CONTEXT = 2
"""In a script with no spaces, the first words of a text depend on what comes before it."""


class _Hashes:
    def __init__(self, parts: Iterable[Array]) -> None:
        self._sorted = np.unique(np.concatenate([[0], *parts]))
        # One look in here rules out nearly every hash, at a fraction of the cost of a search.
        self._maybe = np.zeros(1 << _FILTER_BITS, bool)
        self._maybe[self._sorted >> 64 - _FILTER_BITS] = True

    def places_in(self, hashes: Array) -> Array:
        places = np.flatnonzero(self._maybe[hashes >> 64 - _FILTER_BITS])
        return places[self._sorted.take(np.searchsorted(self._sorted, hashes[places]), mode="clip") == hashes[places]]


class _Phrases:
    """Runs of words of any length. Each is followed from its first word, for as long as some phrase goes on so."""

    def __init__(self, texts: Sequence[str]) -> None:
        words, ends = ngrams_of(_column_of(texts), 1)
        skipped = [_LETTERS_OF_CONTEXT * is_unspaced(next(filter(str.isalnum, text))) for text in texts]
        places = np.append(0, ends[:-1]) + skipped
        places, ends = places[places < ends], ends[places < ends]
        hashes, openings, phrases = np.zeros(len(places), np.int64), [], []
        while len(places):
            hashes, places = hashes * GOLDEN + words[places], places + 1
            going_on = places < ends
            openings.append(hashes)
            phrases.append(hashes[~going_on])
            hashes, places, ends = hashes[going_on], places[going_on], ends[going_on]
        self._openings, self._phrases = _Hashes(openings[1:]), _Hashes(phrases)

    def rows_in(self, column: Buffers) -> Array:
        words, ends = ngrams_of(column, 1)
        hashes, rows = words[:-1] * GOLDEN + words[1:], [np.empty(0, np.int64)]
        lasts = (opening := self._openings.places_in(hashes)) + 1
        hashes, row = hashes[opening], np.searchsorted(ends, opening, side="right")
        while len(lasts):
            inside = lasts < ends[row]
            hashes, lasts, row = hashes[inside], lasts[inside], row[inside]
            rows.append(row[self._phrases.places_in(hashes)])
            hashes = hashes * GOLDEN + words.take(lasts + 1, mode="clip")
            going_on = self._openings.places_in(hashes)
            hashes, lasts, row = hashes[going_on], lasts[going_on] + 1, row[going_on]
        return np.concatenate(rows)


class EvaluationNgrams:
    def __init__(self, columns: Iterable[Buffers], n: int) -> None:
        self._n = n
        grams, short_grams, short_texts = [], [], Counter[str]()
        for column in (each for given in columns for each in (given, _questions_in(given))):
            sizes, (hashes, ends) = np.diff(ngrams_of(column, 1)[1], prepend=0), ngrams_of(column, n)
            is_long = np.repeat(sizes >= n, np.diff(ends, prepend=0))
            grams.append(hashes[is_long])
            short_grams.append(hashes[~is_long])
            short_texts.update(_texts_of(column, (sizes > 0) & (sizes < n + _LETTERS_OF_CONTEXT)))
        telling = [text for text, count in short_texts.items() if count < _REPEATS_OF_A_TEMPLATE and is_telling(text)]
        self._phrases = _Phrases(telling) if telling else None
        self._in_first, self._in_others = _Hashes(grams + short_grams), _Hashes(grams)

    def found_in(self, columns: Sequence[Buffers]) -> Array:
        """Which rows overlap the evaluation texts.

        A trivial text counts only as the whole of a row's first text, and not as, say, its answer.
        """
        found = np.zeros(len(columns[0][1]) - 1, bool)
        for number, column in enumerate(columns):
            grams, ends = ngrams_of(column, self._n)
            places = (self._in_others if number else self._in_first).places_in(grams)
            found[np.searchsorted(ends, places, side="right")] = True
            if self._phrases:
                found[self._phrases.rows_in(column)] = True
        return found


def _column_of(texts: Sequence[str]) -> Buffers:
    return buffers_of(pa.array(texts, pa.large_string()))


def _texts_of(column: Buffers, rows: Array) -> list[str]:
    text, offsets = column
    return [text[offsets[row] : offsets[row + 1]].tobytes().decode() for row in np.flatnonzero(rows)]


def _questions_in(column: Buffers) -> Buffers:
    text, offsets = column
    lists = _texts_of(column, text.take(offsets[:-1], mode="clip") == ord("["))
    return _column_of([turn for cell in lists for turn in user_turns(cell)])
