"""Gives py3langid's verdicts at a fraction of its cost.

Each step decides only what its error cannot change. Most texts are cleared by bounds on whole groups of languages. The
rest are scored with the weights rounded to one byte, then to two, and at last by the library.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.cleaning.joining import joined
from shardline.cleaning.languages.clearing import Bounds
from shardline.cleaning.languages.model import LEVELS, load_model
from shardline.cleaning.languages.preparing import prepared, starts_of
from shardline.cleaning.languages.scoring import scores_of
from shardline.errors import SpecError
from shardline.jit import Array, at, kernel

CONFIDENCE = 0.5
_LEAST_LOG_ODDS = np.log(CONFIDENCE / (1 - CONFIDENCE))
_ROUNDING = 0.01
"""In log odds: more than single precision and the negligible classes can add up to."""
_NEGLIGIBLE = 12
"""In log odds, below the likeliest class."""
_ROWS_AT_ONCE = 1 << 11


@kernel
def _foreign_log_odds(scores: Array, priors: Array, heat: Array, languages: Array, shares: Array, odds: Array) -> None:
    """Of each row's likeliest foreign language against the rest. `languages` numbers each class's: 0 for the wanted."""
    for row in range(len(odds)):
        own, best = scores[row], -np.inf
        for number in range(len(priors)):
            best = max(best, own[number] + priors[number])
        total = likeliest = 0.0
        least = best - _NEGLIGIBLE * heat[row]
        shares[:] = 0
        for number in range(len(priors)):
            score = own[number] + priors[number]
            if score > least:
                share, language = np.exp((score - best) / heat[row]), at(languages, number)
                total += share
                if language:
                    shares[language] += share
                    likeliest = max(likeliest, shares[language])
        # What was left out counts for both sides, so that no verdict looks surer than it is.
        unseen = len(priors) * np.exp(-_NEGLIGIBLE)
        odds[row] = np.log((likeliest + unseen) / (total - likeliest + unseen))


class Languages:
    def __init__(self, wanted: Sequence[str]) -> None:
        self._wanted, self._model = set(wanted), load_model()
        classes = self._model.classes  # a language has one for each of its scripts
        if unknown := self._wanted - set(classes):
            raise SpecError(f"clean.languages: {min(unknown)!r} is not a code that py3langid knows, such as en or zh.")
        self._languages = np.array([0 if each in wanted else classes.index(each) + 1 for each in classes])
        self._bounds = Bounds(self._model, self._languages)

    def foreign(self, *columns: pa.Array) -> Array:
        """Whether the model is at least CONFIDENCE sure that a row's texts are in one of the other languages."""
        verdicts = np.zeros(len(columns[0]), bool)
        for start in range(0, len(verdicts), _ROWS_AT_ONCE):
            first, *others = (starts_of(column[start : start + _ROWS_AT_ONCE]) for column in columns)
            given = joined(first, *chain.from_iterable((" ", each) for each in others)) if others else first
            texts = prepared(given, self._model.characters)
            if len(rows := np.flatnonzero(~self._bounds.cleared(texts))):
                verdicts[start + rows] = self._verdicts(given.take(rows), texts.take(rows))
        return verdicts

    def _verdicts(self, given: pa.Array, texts: pa.Array) -> Array:
        model = self._model
        scores, mass = scores_of(texts, model.moves, model.coarse)
        heat = np.sqrt(pc.binary_length(texts).to_numpy().clip(1)) / model.step  # the library's temperature
        lead, error = self._lead(scores, heat), mass / heat  # each of two classes is off by up to half of that
        lead[mass == 0] = -np.inf  # the library abstains
        if len(rows := np.flatnonzero(abs(lead) < error + _ROUNDING)):
            finer = scores[rows] + scores_of(texts.take(rows), model.moves, model.fine)[0] / LEVELS
            lead[rows], error[rows] = self._lead(finer, heat[rows]), error[rows] / LEVELS
        verdicts = lead >= 0
        for row in np.flatnonzero(abs(lead) < error + _ROUNDING).tolist():
            language, confidence = model.library.classify(given[row].as_py())
            verdicts[row] = language not in self._wanted and confidence >= CONFIDENCE
        return verdicts

    def _lead(self, scores: Array, heat: Array) -> Array:
        """By how much the log odds of a foreign language pass those of CONFIDENCE."""
        priors, shares, odds = self._model.priors / self._model.step, np.empty(len(self._languages) + 1), heat.copy()
        _foreign_log_odds(scores, priors, heat, self._languages, shares, odds)
        return np.subtract(odds, _LEAST_LOG_ODDS)
