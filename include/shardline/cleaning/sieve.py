"""A batch of rows on its way through the cleaning rules."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shardline.reasons import Reason

FILE, LINE, LABEL = "__file__", "__line__", "__label__"
"""Columns that Shardline adds beside the source's own."""

REASONS: list[Reason] = list(Reason)
_KEPT = -1


class Sieve:
    """Rules change `frame` and mark rows. No row leaves before the end, so each is counted exactly once."""

    def __init__(self, records: pa.Table) -> None:
        self.records = records
        self.frame: pd.DataFrame = records.drop_columns([FILE, LINE]).to_pandas(use_threads=False)
        self._reasons = np.full(len(records), _KEPT, np.int8)

    @property
    def standing(self) -> np.ndarray[Any, np.dtype[np.bool_]]:
        return self._reasons == _KEPT

    def set_aside(self, rows: Any, reason: Reason) -> None:
        """Mark rows by a boolean mask. A row keeps the first reason that it is given."""
        self._reasons[np.asarray(rows, bool) & self.standing] = REASONS.index(reason)

    def kept(self) -> pa.Table:
        columns = {name: pa.array(column) for name, column in self.frame.items()}
        return pa.table(columns | {FILE: self.records[FILE], LINE: self.records[LINE]}).filter(self.standing)

    def rejected(self) -> tuple[pa.Table, pa.Array]:
        """The marked rows as they were read, and their reasons."""
        rows = ~self.standing
        return self.records.filter(rows), pa.array(REASONS, pa.string()).take(self._reasons[rows])
