"""Finds the rows that share a long n-gram with evaluation data."""

from collections.abc import Iterable, Sequence

import numpy as np

from shardline.cleaning.hashing import Buffers
from shardline.cleaning.shingles import ngrams_of
from shardline.jit import Array

_FILTER_BITS = 24


class EvaluationNgrams:
    def __init__(self, columns: Iterable[Buffers], n: int) -> None:
        self._n = n
        self._sorted = np.unique(np.concatenate([[0], *(ngrams_of(column, n)[0] for column in columns)]))
        # One look in here rules out nearly every n-gram, at a fraction of the cost of a search.
        self._maybe = np.zeros(1 << _FILTER_BITS, bool)
        self._maybe[self._sorted >> 64 - _FILTER_BITS] = True

    def found_in(self, columns: Sequence[Buffers]) -> Array:
        found = np.zeros(len(columns[0][1]) - 1, bool)
        for column in columns:
            grams, ends = ngrams_of(column, self._n)
            places = np.flatnonzero(self._maybe[grams >> 64 - _FILTER_BITS])
            nearest = self._sorted.take(np.searchsorted(self._sorted, grams[places]), mode="clip")
            found[np.searchsorted(ends, places[nearest == grams[places]], side="right")] = True
        return found
