"""From every row's fingerprints to its fate."""

from collections.abc import Sequence
from datetime import date
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from shardline.jit import Array
from shardline.selection.labels import Classes, join_labels, split_labels
from shardline.selection.repeats import set_aside_repeats
from shardline.selection.splits import hashed_splits
from shardline.spec import Spec
from shardline.spec.base import SplitName

DEFAULT_RATIOS: dict[SplitName, float] = {"train": 0.8, "validation": 0.1, "test": 0.1}


class Rows:
    """The fingerprints of all units in flat arrays, earliest row first."""

    def __init__(self, sizes: Sequence[int], days: Sequence[date | None], given: Sequence[SplitName | None]) -> None:
        self.spans = [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]
        self.days, self.given = days, given
        self.columns: dict[str, Array] = {}
        self.labels = np.zeros(sum(sizes), np.int32)
        self.label_cells: dict[str, int] = {}
        """What each code in `labels` stands for."""

    def fill(self, unit: int, fingerprints: pa.Table) -> None:
        span = self.spans[unit]
        for name in fingerprints.column_names if len(fingerprints) else ():
            column = fingerprints[name].combine_chunks()
            if name == "label":
                codes = [self.label_cells.setdefault(c, len(self.label_cells)) for c in column.dictionary.to_pylist()]
                self.labels[span] = np.array(codes, np.int32)[column.indices]
                continue
            width = (column.type.list_size,) if pa.types.is_fixed_size_list(column.type) else ()
            values = (column.flatten() if width else column).to_numpy(zero_copy_only=False)
            if name not in self.columns:
                self.columns[name] = np.empty((len(self.labels), *width), values.dtype)
            self.columns[name][span] = values.reshape(-1, *width)


def decide(rows: Rows, spec: Spec) -> Array:
    fates = hashed_splits(rows.columns["folded"], spec.split.ratios or DEFAULT_RATIOS, spec.split.seed)
    if spec.clean.dedupe != "none":
        set_aside_repeats(
            fates, rows.columns["low"], rows.columns["high"], _classes(rows, spec), spec.clean.on_conflict
        )
    return fates


def _classes(rows: Rows, spec: Spec) -> Array:
    """A number for each row, equal where labels are equal but for their spelling."""
    cells = [split_labels(cell) for cell in rows.label_cells]
    spellings = {spelling: 1 for cell in cells for spelling in cell}
    name_of = Classes(spellings, dict.fromkeys(spellings), getattr(spec.task, "labels", None)).name_of
    names = [join_labels(name_of[spelling] for spelling in cell) for cell in cells]
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.array([numbers[name] for name in names] or [0], np.int32)[rows.labels]
