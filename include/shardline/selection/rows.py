"""The fingerprints of a whole build."""

from collections.abc import Sequence
from datetime import date
from itertools import compress
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardline.fingerprints.schema import Fingerprint, values_of
from shardline.fingerprints.word_labels import WordLabels
from shardline.jit import Array
from shardline.selection.record_keys import Outcome
from shardline.spec.base import SPLITS, SplitName
from shardline.storage.arrow_files import whole

CLAIMED_COLUMNS = (
    Fingerprint.EXACT_LOW,
    Fingerprint.PROMPT,
    Fingerprint.SPLIT_KEY,
    Fingerprint.RECORD_KEY,
    Fingerprint.SIGNATURE,
)
_WHEN_ABSENT = {Fingerprint.SPLIT_KEY: Fingerprint.PROMPT, Fingerprint.LATER_SPLIT_KEYS: Fingerprint.LATER_PROMPTS}


class UnitFacts(NamedTuple):
    rows: int
    day: date | None = None
    given_split: SplitName | None = None
    source: str = ""
    gone: bool = False
    """It is no longer in the input, and counts only for the splits that its rows have claimed."""


class Rows:
    """Flat arrays in order of precedence: given test rows, given validation rows, the rest by age, and those gone."""

    def __init__(self, units: Sequence[UnitFacts]) -> None:
        def rank(number: int) -> tuple[bool, int]:
            return units[number].gone, -SPLITS.index(units[number].given_split or "train")

        self.units = units
        self.spans = [slice(0)] * len(units)
        """Where each unit's rows are."""
        size = 0
        for number in sorted(range(len(units)), key=rank):
            self.spans[number] = slice(size, size := size + units[number].rows)
        self.given_evaluation = sum(unit.rows for unit in units if unit.given_split in SPLITS[1:])
        self.present = sum(unit.rows for unit in units if not unit.gone)
        self.columns: dict[str, Array] = {}
        self.labels = np.zeros(size, np.int32)
        self.label_cells: dict[str, int] = {}
        """What each code in `labels` stands for. The codes are in no set order."""
        self.word_labels: dict[int, WordLabels] = {}
        """By unit, instead of `labels`, if each word has one."""
        self.claims = np.zeros(size, np.uint8)
        """A bit for the split that each row has been given before, or 0."""
        self.turns = np.zeros(size, np.uint8)
        """Which of its prompts each row's fingerprints are of."""
        self.only_opening = np.zeros(0, np.int64)
        """The rows whose whole prompt is an opening that other chats go on from."""
        self.retracted = self.retractions = np.zeros(0, np.int64)
        """The rows whose label a later record takes back, and the number of that among such records."""
        self.by_key: list[Outcome] = []
        """Of each source that has keys."""
        self.names = [set[str]() for _ in units]
        self._lock = Lock()

    def fill(self, unit: int, fingerprints: pa.Table) -> None:
        """Copy in one unit's fingerprints. Several threads may fill at once."""
        span, self.names[unit] = self.spans[unit], set(fingerprints.column_names)
        for name in fingerprints.column_names if len(fingerprints) else ():
            if self.units[unit].gone and name.removeprefix("later_") not in (*CLAIMED_COLUMNS, Fingerprint.BRIEF):
                continue
            column = whole(fingerprints[name])
            if name == Fingerprint.LABEL:
                self.labels[span] = self.label_codes(column.dictionary.to_pylist())[column.indices]
                continue
            if name == Fingerprint.WORD_LABELS:
                self.word_labels[unit] = WordLabels.of(column)
                continue
            values = values_of(column)
            with self._lock:
                if name not in self.columns:
                    self.columns[name] = np.zeros((len(self.labels), *values.shape[1:]), values.dtype)
            self.columns[name][span] = values

    def label_codes(self, cells: Sequence[str]) -> Array:
        with self._lock:
            return np.array([self.label_cells.setdefault(cell, len(self.label_cells)) for cell in cells], np.int32)

    def complete(self) -> None:
        """Fill in the split keys of units that have none, since no rule changed their text. Call it after `fill`."""
        for name, source in _WHEN_ABSENT.items():
            for span, names in zip(self.spans, self.names, strict=True):
                if name in self.columns and name not in names:
                    self.columns[name][span] = self.columns[source][span]

    def complete_record_keys(self) -> None:
        """Beside a source with keys, a row without one is known by its prompt."""
        if Fingerprint.RECORD_KEY in self.columns:
            np.copyto(self.columns[Fingerprint.RECORD_KEY], self.keys, where=~self.having(Fingerprint.RECORD_KEY))

    def having(self, name: str) -> Array:
        """Which rows have a column, since those that are gone may be from under other settings."""
        return self.where([name in names for names in self.names])

    def where(self, units: Sequence[bool]) -> Array:
        mask = np.zeros(len(self.labels), bool)
        for span in compress(self.spans, units):
            mask[span] = True
        return mask

    @property
    def keys(self) -> Array:
        """What is hashed to place each row."""
        return self.columns.get(Fingerprint.SPLIT_KEY, self.columns[Fingerprint.PROMPT])
