"""The fingerprints of a whole build."""

from collections.abc import Sequence
from datetime import date
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardline.jit import Array
from shardline.spec.base import SPLITS, SplitName


class UnitFacts(NamedTuple):
    rows: int
    day: date | None
    given_split: SplitName | None


class Rows:
    """Flat arrays in order of precedence: given test rows, given validation rows, then the rest, earliest first."""

    def __init__(self, units: Sequence[UnitFacts]) -> None:
        self.units = units
        self.spans = [slice(0)] * len(units)
        """Where each unit's rows are."""
        size = 0
        for number in sorted(range(len(units)), key=lambda number: -SPLITS.index(units[number].given_split or "train")):
            self.spans[number] = slice(size, size := size + units[number].rows)
        self.given_evaluation = sum(unit.rows for unit in units if unit.given_split in SPLITS[1:])
        self.columns: dict[str, Array] = {}
        self.labels = np.zeros(size, np.int32)
        self.label_cells: dict[str, int] = {}
        """What each code in `labels` stands for. The codes are in no set order."""
        self._lock = Lock()

    def fill(self, unit: int, fingerprints: pa.Table) -> None:
        """Several threads may fill at once."""
        span = self.spans[unit]
        for name in fingerprints.column_names if len(fingerprints) else ():
            column = fingerprints[name].combine_chunks()
            if name == "label":
                with self._lock:
                    codes = [
                        self.label_cells.setdefault(c, len(self.label_cells)) for c in column.dictionary.to_pylist()
                    ]
                self.labels[span] = np.array(codes, np.int32)[column.indices]
                continue
            width = (column.type.list_size,) if pa.types.is_fixed_size_list(column.type) else ()
            values = (column.flatten() if width else column).to_numpy(zero_copy_only=False)
            with self._lock:
                if name not in self.columns:
                    self.columns[name] = np.empty((len(self.labels), *width), values.dtype)
            self.columns[name][span] = values.reshape(-1, *width)
