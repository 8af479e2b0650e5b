"""From the number of the row that beat another to its file and line."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shardline.artifacts.run import Run
from shardline.catalog.claims import Part
from shardline.catalog.origins import ORIGINS
from shardline.catalog.rejects import WINNER
from shardline.jit import Array
from shardline.selection.fates import Fates
from shardline.selection.rows import Rows
from shardline.stages.select.packs import PackedFiles


class Winners:
    def __init__(self, run: Run, rows: Rows, parts: Sequence[Part], fates: Fates, retractions: pa.Table) -> None:
        """`retractions` has the origins of the records that are numbered after the last row."""
        self._fates = fates
        beaten = np.flatnonzero(fates.to_winner)
        numbers = np.sort(beaten + fates.to_winner[beaten])
        self._numbers = numbers[np.diff(numbers, prepend=-1) > 0]  # `unique` would hash them
        self._places = np.full(len(self._numbers), -1)
        """Where each of those rows is in `_records`, if its origin is known."""
        self._found: list[pa.Array] = []
        self._count = 0

        traced = [(part.origins, number) for number, part in enumerate(parts) if part.origins]
        files = PackedFiles(run, [(path, parts[number].rows) for path, number in traced])
        wanted = {at for at, (_, number) in enumerate(traced) if len(self._among(rows.spans[number]))}
        for at, origins in files.tables(wanted):
            self._add(origins, rows.spans[traced[at][1]], rows.units[traced[at][1]].gone)
        self._add(retractions, slice(len(fates.codes), len(fates.codes) + len(retractions)), gone=False)
        self._records, self.pack_keys = pa.concat_arrays(self._found), files.keys

    def _among(self, span: slice) -> Array:
        return np.arange(*np.searchsorted(self._numbers, [span.start, span.stop]))

    def _add(self, origins: pa.Table, span: slice, gone: bool) -> None:
        among = self._among(span)
        taken = origins.take(self._numbers[among] - span.start).cast(ORIGINS)
        fields = [*(column.combine_chunks() for column in taken.columns), pa.repeat(gone, len(taken))]
        self._found.append(
            pa.StructArray.from_arrays(fields, fields=WINNER.fields, mask=taken["file"].is_null().combine_chunks())
        )
        self._places[among] = np.arange(self._count, self._count + len(among))
        self._count += len(among)

    def of_rejects(self, span: slice) -> pa.Array:
        """For each row of a unit that is set aside, the record that beat it or null."""
        rejected = span.start + np.flatnonzero(~self._fates[span].standing)
        steps, places = self._fates.to_winner[rejected], np.full(len(rejected), -1)
        places[steps != 0] = self._places[np.searchsorted(self._numbers, (rejected + steps)[steps != 0])]
        return self._records.take(pa.array(places, mask=places < 0))
