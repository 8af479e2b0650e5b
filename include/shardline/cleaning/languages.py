"""Which texts are in an unwanted language, by py3langid's model.

The library takes one text at a time, in Python. A kernel scores a column with the same tables, and the library has
the last word wherever rounding could matter.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardline.errors import SpecError
from shardline.jit import Array, at, kernel, put, text_buffers

CONFIDENCE = 0.5
_ROUNDING = 0.01
_ROWS_AT_ONCE = 1 << 12


class _Model(NamedTuple):
    """An automaton over bytes whose states may each name a feature, and each feature's weight for each class."""

    moves: Array
    rows: Array
    features: Array
    weights: Array


@kernel
def _add_scores(text: Array, offsets: Array, model: _Model, counts: Array, seen: Array, scores: Array) -> None:
    for row in range(len(scores)):
        state = found = 0
        for position in range(offsets[row], offsets[row + 1]):
            state = at(model.moves, at(model.rows, state) << 8 | at(text, position))
            feature = at(model.features, state)
            if feature >= 0:
                put(seen, found, feature)
                found += at(counts, feature) == 0
                put(counts, feature, at(counts, feature) + 1)
        for feature in seen[:found]:
            weights, total, times = model.weights[feature], scores[row], np.log1p(np.float32(counts[feature]))
            for number in range(len(total)):
                total[number] += times * weights[number]
            counts[feature] = 0


class Languages:
    def __init__(self, wanted: Sequence[str]) -> None:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        self._wanted = set(wanted)
        self._library = library = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        if unknown := self._wanted - set(library.labels):
            raise SpecError(f"clean.languages: {min(unknown)!r} is not a code that py3langid knows, such as en or zh.")
        automaton = np.asarray(library.tk_nextmove), np.asarray(library.tk_row), np.array(library.tk_output, np.int32)
        self._model = _Model(*automaton, library.nb_ptc.astype(np.float32))
        # A language has a class for each of its scripts.
        foreign = [label for label in library.labels if label not in self._wanted]
        self._foreign_classes = np.equal.outer(library.nb_classes, foreign).astype(np.float32)

    def foreign(self, texts: Sequence[str]) -> Array:
        """Whether the model is at least CONFIDENCE sure that a text is in one of the other languages."""
        sure = np.zeros(len(texts))
        for start in range(0, len(texts), _ROWS_AT_ONCE):
            sure[start : start + _ROWS_AT_ONCE] = self._likeliest_foreign(texts[start : start + _ROWS_AT_ONCE])
        for row in np.flatnonzero(abs(sure - CONFIDENCE) < _ROUNDING).tolist():
            language, confidence = self._library.classify(texts[row])
            sure[row] = confidence * (language not in self._wanted)
        return sure >= CONFIDENCE

    def _likeliest_foreign(self, texts: Sequence[str]) -> Array:
        plain = [unicodedata.normalize("NFC", text.lower() if text.isupper() else text) for text in texts]
        text, offsets = text_buffers(pa.array(plain, pa.large_string()))
        scores = np.zeros((len(texts), len(self._foreign_classes)), np.float32)
        counts = np.zeros(len(self._model.weights), np.int32)
        _add_scores(text, offsets, self._model, counts, np.empty(len(counts) + 1, np.int32), scores)
        scores += self._library.nb_pc * scores.any(axis=1, keepdims=True)
        scores /= np.sqrt(np.diff(offsets).clip(1))[:, None]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return (odds @ self._foreign_classes).max(axis=1, initial=0) / odds.sum(axis=1)
