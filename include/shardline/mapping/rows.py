"""A `Dataset`'s rows as Arrow tables, in the dataset's order and a bounded amount at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset
from numpy.typing import NDArray

from shardline.errors import InputError
from shardline.wording import some

BATCH_BYTES = 16 << 20
_ROW_OVERHEAD_BYTES = 16
_FEW_ROWS = 1000
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()

type Numbers = NDArray[np.int64]


class Rows:
    """Raises InputError unless every row has text in the columns."""

    def __init__(self, data: Dataset, columns: Sequence[str]) -> None:
        self.data, self.columns = data, columns
        self._table: pa.Table = data.data.table
        # The public way through a shuffle or a filter makes a Python object of every row.
        self._order = None if data._indices is None else data._indices.column(0).to_numpy().astype(np.int64)
        self.text_bytes = np.zeros(len(data), np.int64)
        """Of each row."""
        for name in columns:
            if name not in data.column_names:
                found = some([repr(each) for each in data.column_names])
                raise InputError(f"The data has no column {name!r}; it has {found}. Name the right one as `text`.")
            if len(data):
                self.text_bytes += self._lengths(name)

    def _lengths(self, name: str) -> Numbers:
        if self._table[name].type not in _TEXT_TYPES:
            raise InputError(f"The column {name!r} holds {self._table[name].type}. Name one of strings as `text`.")
        if self._order is not None and len(self._order) <= _FEW_ROWS:  # perhaps of a great many
            lengths = _byte_lengths(self.take(np.arange(len(self._order)))[name])
        else:
            lengths = _byte_lengths(self._table[name])[slice(None) if self._order is None else self._order]
        if len(missing := np.flatnonzero(lengths < 0)):
            raise InputError(
                f"The column {name!r} is null in {len(missing):,} of the rows, first in row {missing[0]:,}. "
                "Filter those out, or fill them in."
            )
        return lengths

    def spans(self) -> Iterator[tuple[int, int]]:
        """The start and stop of each batch. Other columns, such as images, count by their average size."""
        others = self._table.drop_columns(list(set(self.columns))).nbytes // len(self._table)
        filled = np.cumsum(self.text_bytes + (others + _ROW_OVERHEAD_BYTES))
        cuts = np.searchsorted(filled, np.arange(BATCH_BYTES, filled[-1], BATCH_BYTES))
        return pairwise(sorted({0, *cuts.tolist(), len(filled)}))

    def read(self, start: int, stop: int) -> pa.Table:
        if self._order is None:
            return self._table.slice(start, stop - start).combine_chunks()
        return self.take(np.arange(start, stop))

    def take(self, positions: Numbers) -> pa.Table:
        """Chunk by chunk, since `Table.take` would first join all of a column's chunks in memory."""
        wanted = positions if self._order is None else self._order[positions]
        if len(wanted) <= _FEW_ROWS:
            return self.data.data.fast_gather(wanted).combine_chunks()
        order = np.argsort(wanted)
        wanted, (chunks, starts) = wanted[order], self._chunks
        bounds = np.searchsorted(wanted, starts)
        parts = [
            chunks[number].take(wanted[bounds[number] : bounds[number + 1]] - starts[number])
            for number in np.flatnonzero(np.diff(bounds))
        ]
        return pa.Table.from_batches(parts).combine_chunks().take(np.argsort(order))

    @cached_property
    def _chunks(self) -> tuple[list[pa.RecordBatch], Numbers]:
        chunks = self._table.to_batches()
        return chunks, np.cumsum([0, *map(len, chunks)])


def _byte_lengths(column: pa.ChunkedArray) -> Numbers:
    """-1 stands for null."""
    chunks = (chunk.cast(pa.large_string()) if chunk.type == pa.string_view() else chunk for chunk in column.chunks)
    return pa.chunked_array(map(pc.binary_length, chunks)).fill_null(-1).to_numpy()
