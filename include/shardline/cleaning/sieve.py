"""A batch of rows on its way through the cleaning rules."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.origins import ORIGIN_COLUMNS
from shardline.reasons import Reason
from shardline.storage.arrow_files import whole

LABEL = "__label__"
"""A column that Shardline adds beside the source's own."""
VALUE = "__value__"
"""Another, in its place, where the label is a float32."""

REASONS: list[Reason] = list(Reason)
_KEPT = -1


class Sieve:
    """Rules change `frame` and mark rows. No row leaves before the end, so each is counted exactly once."""

    def __init__(self, records: pa.Table, unstored: Sequence[str] = ()) -> None:
        self.records, self._unstored = records, list(unstored)
        self.frame: pd.DataFrame = records.drop_columns([*ORIGIN_COLUMNS, *unstored]).to_pandas(use_threads=False)
        self.source_columns = list(self.frame.columns)
        self.rewritten: Counter[str] = Counter()
        """Texts that each rule changed."""
        self.unknown_keys: Counter[str] = Counter()
        """How often each key was met whose meaning is not known, or cannot be honoured."""
        self.unredacted: dict[str, pa.Array] = {}
        """Columns as they were just before redaction."""
        self._reasons = np.full(len(records), _KEPT, np.int8)

    @property
    def standing(self) -> np.ndarray[Any, np.dtype[np.bool_]]:
        return self._reasons == _KEPT

    def set_aside(self, rows: Any, reason: Reason) -> None:
        """Mark rows by a boolean mask. A row keeps the first reason that it is given."""
        self._reasons[np.asarray(rows, bool) & self.standing] = REASONS.index(reason)

    def set_aside_each(self, reasons: Sequence[Reason | None]) -> None:
        for reason in set(reasons) - {None}:
            self.set_aside([each is reason for each in reasons], cast(Reason, reason))

    def pardon(self, rows: Any) -> None:
        self._reasons[rows] = _KEPT

    def marked(self, *reasons: Reason) -> np.ndarray[Any, np.dtype[np.bool_]]:
        return np.isin(self._reasons, list(map(REASONS.index, reasons)))

    def column(self, name: str) -> pa.Array:
        return whole(pa.array(self.frame[name]))

    def replace(self, name: str, texts: pa.Array) -> None:
        self.frame[name] = pd.array(texts, dtype="str")

    def add(self, name: str, texts: pa.Array) -> None:
        """Add a column that is stored with the source's own."""
        self.replace(name, texts)
        self.source_columns.append(name)

    def counted(self, rule: str, before: pa.Array, after: pa.Array) -> pa.Array:
        if after is not before:
            self.rewritten[rule] += pc.not_equal(before, after).true_count
        return after

    def kept(self, without: Container[str] = ()) -> pa.Table:
        rows = self._cleaned()
        return rows.select([name for name in rows.column_names if name not in without]).filter(self.standing)

    def rejected(self, as_read: bool) -> tuple[pa.Table, pa.Array]:
        """The marked rows, as they were read or as the rules left them, and their reasons."""
        rows = ~self.standing
        reasons = pa.array(REASONS, pa.string()).take(self._reasons[rows])
        return (self.records.drop_columns(self._unstored) if as_read else self._cleaned()).filter(rows), reasons

    def _cleaned(self) -> pa.Table:
        columns = {name: pa.array(column) for name, column in self.frame.items()}
        return pa.table(columns | {name: self.records[name] for name in ORIGIN_COLUMNS})
