"""Proves of most texts that no foreign language is as likely as a wanted one, with a ninth of the weights.

The foreign classes are put in a few groups. A group weighs each feature as its keenest member does, so it scores at
least as much as any of them. That bound is tight if the members are in different scripts.
"""

from functools import reduce
from pathlib import Path
from threading import Lock

import numpy as np
import pyarrow as pa

from shardline.cleaning.languages.features import SLOT, states_of
from shardline.cleaning.languages.model import LEVELS, Model
from shardline.jit import Array, add16, at, code_key, kernel, padded, prefetch, put, text_buffers
from shardline.machine import cached_folder

_VECTOR = 16
_LEAST_GROUPS = 12
_SAMPLE = 1000
_SCALE = 1024
_MOST_BYTES = 10_000
"""The sums of a longer text might overflow."""
_INCREMENTS = np.diff((_SCALE * np.log1p(np.arange(_MOST_BYTES + 1))).round()).astype(np.int32)
"""What each further occurrence adds to a feature's factor."""
_ERROR = 1 + LEVELS / _INCREMENTS[0]
"""For each unit of the factors: more than rounding them and the weights can move two scores apart."""
_CHAINS = 4
"""Neighbouring bytes add to sums of their own, so that none waits for the one before."""
_AHEAD = 16
_COUNTING = Lock()


@kernel
def _add_up(found: Array, offsets: Array, records: Array, u64: Array, clock: int, sums: Array, mass: Array) -> None:
    """A slot's record has a byte for each lane, and then its count, which is added to the time its row started."""
    lanes = sums.shape[1] // _CHAINS
    width = lanes + _VECTOR
    for row in range(len(mass)):
        start, stop, own, total = at(offsets, row), at(offsets, row + 1), sums[row], 0
        for position in range(start, stop if stop - start <= _MOST_BYTES else start):
            prefetch(u64, (at(found, position + _AHEAD) & SLOT) * width >> 3)
            record = (at(found, position) & SLOT) * width
            count = max(at(u64, record + lanes >> 3) - clock - start, 0)
            put(u64, record + lanes >> 3, clock + start + count + 1)
            factor, chain = at(_INCREMENTS, count), (position & _CHAINS - 1) * lanes
            total += factor
            add16(records, record, factor, own, chain)
            for lane in range(_VECTOR, lanes, _VECTOR):
                add16(records, record + lane, factor, own, chain + lane)
        mass[row] = total


class Bounds:
    def __init__(self, model: Model, languages: Array) -> None:
        """`languages` numbers each class's: 0 for the wanted."""
        key = code_key(_write_lanes, model.key, languages)
        folder = cached_folder(f"languages/{key}", lambda new: _write_lanes(new, model, languages))
        records, members = np.load(folder / "records.npy"), np.load(folder / "members.npy")
        self._records = padded(records.reshape(-1))  # aligned, so that a record takes one cache line
        self._model, self._wanted, self._clock = model, np.count_nonzero(languages == 0), 0
        self._priors = np.where(members, model.priors, -np.inf).max(axis=1) / model.step
        scripts = np.where(languages, np.bincount(languages)[languages], 1)  # whose classes' odds add up
        self._handicaps = np.log(np.where(members, scripts, 1).max(axis=1)) / model.step

    def cleared(self, texts: pa.Array) -> Array:
        text, offsets = text_buffers(texts)
        found, u64 = states_of(text, offsets, self._model.moves), self._records.view(np.int64)
        sums, mass = np.zeros((len(texts), _CHAINS * len(self._priors)), np.int32), np.empty(len(texts))
        with _COUNTING:  # since the counts are in the records
            clock, self._clock = self._clock, self._clock + len(text)
            _add_up(found, offsets, self._records, u64, clock, sums, mass)
        scores = reduce(np.add, np.split(sums, _CHAINS, axis=1)).T.copy() / _SCALE + self._priors[:, None]
        scores += np.outer(self._handicaps, np.sqrt(np.diff(offsets)))
        lead = scores[: self._wanted].max(axis=0) - scores[self._wanted :].max(axis=0)
        return np.logical_and(mass > 0, lead > _ERROR * mass / _SCALE)


def _write_lanes(folder: Path, model: Model, languages: Array) -> None:
    """Each wanted class has a lane, and each of the other lanes has a group."""
    wanted, weights = np.flatnonzero(languages == 0), model.coarse.T[: len(languages)].copy()
    members = np.zeros((-(-(len(wanted) + _LEAST_GROUPS) // _VECTOR) * _VECTOR, len(languages)), bool)
    members[np.arange(len(wanted)), wanted] = True
    members[len(wanted) :] = _grouped(weights, wanted, len(members) - len(wanted), model.step)
    records = np.zeros((weights.shape[1], len(members) + _VECTOR), np.uint8)
    for lane, own in enumerate(members):
        records[:, lane] = weights[own].max(axis=0, initial=0)
    np.save(folder / "records", records)
    np.save(folder / "members", members)


def _grouped(weights: Array, wanted: Array, count: int, step: float) -> Array:
    """The closest rivals first, each joins the group that then stays furthest behind, on typical wanted features."""
    shares = np.exp(weights[wanted] * step).cumsum(axis=1)
    typical = [np.searchsorted(each, np.linspace(0, each[-1], _SAMPLE, endpoint=False)) for each in shares]
    samples = weights[:, np.array(typical)]
    own = samples[wanted, np.arange(len(wanted))].mean(axis=1)
    bounds, members = np.zeros((count, *samples.shape[1:]), np.uint8), np.zeros((count, len(weights)), bool)
    for rival in np.argsort((own - samples.mean(axis=2)).min(axis=1)):
        if rival not in wanted:
            group = (own - np.maximum(bounds, samples[rival]).mean(axis=2)).min(axis=1).argmax()
            bounds[group], members[group, rival] = np.maximum(bounds[group], samples[rival]), True
    return members
