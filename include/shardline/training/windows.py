"""A split's rows, resampled if need be, a window of shards at a time."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardline.catalog.version import Version
from shardline.spec.shard_schema import IGNORED, SEQ_LENGTHS, ShardColumn
from shardline.training import partitioning
from shardline.training.partitioning import Batching, Rows
from shardline.training.resampling import resampled_rows, resampling_of
from shardline.training.shard_cache import LocalShards, mapped


class Window(NamedTuple):
    tables: list[pa.Table]
    shard_of: Rows
    row_of: Rows
    lengths: Rows
    """Sequences by rows."""

    def take(self, positions: Rows) -> pa.Table:
        """The rows at these positions. Taken shard by shard, since `take` over several would first copy them."""
        order = np.argsort(self.shard_of[positions], kind="stable")
        shards, starts = np.unique(self.shard_of[positions[order]], return_index=True)
        rows = np.split(self.row_of[positions[order]], starts[1:])
        parts = [self.tables[shard].take(each) for shard, each in zip(shards, rows, strict=False)]
        return pa.concat_tables(parts).take(np.argsort(order)) if parts else self.tables[0][:0]

    def trained_tokens(self, labels: ShardColumn) -> Rows:
        """For each row, how many of its tokens have a loss."""
        starts = np.cumsum([0, *map(len, self.tables)])
        counts = np.concatenate([_trained_tokens(table, labels) for table in self.tables])
        return counts[starts[self.shard_of] + self.row_of]


class Windows:
    def __init__(self, version: Version, split: str, resample: bool, kept: Sequence[str] = ()) -> None:
        self.version, self._shards = version, version.shards(split)
        self.resampling = resampling_of(version, split, resample)
        self._columns = [*(column.name for column in version.manifest.model_columns), *kept]

    def of_epoch(self, batching: Batching, epoch: int) -> list[Rows]:
        """The shards of each window."""
        return partitioning.windows_of([shard.tokens for shard in self._shards], batching, epoch)

    @cached_property
    def shard_rows(self) -> Rows:
        return np.array([each.sum() for each in self._repeats] if self.resampling else [s.rows for s in self._shards])

    def lengths(self, shard: int) -> Rows:
        return self.open(np.array([shard])).lengths

    def open(self, shards: Rows) -> Window:
        tables = [t.select([name for name in self._columns if name in t.column_names]) for t in self._tables(shards)]
        rows = [np.arange(len(table)) for table in tables]
        if self.resampling:
            rows = [np.repeat(each, self._repeats[shard]) for each, shard in zip(rows, shards, strict=True)]
        lengths = [
            [np.diff(table[column.name].chunk(0).offsets)[each] for column in self.version.manifest.sequences]
            for table, each in zip(tables, rows, strict=True)
        ]
        shard_of = np.repeat(np.arange(len(tables), dtype=np.int32), list(map(len, rows)))
        return Window(tables, shard_of, np.concatenate(rows), np.concatenate(lengths, axis=1))

    def _tables(self, numbers: Iterable[int]) -> list[pa.Table]:
        with closing(LocalShards(self.version, [self._shards[number] for number in numbers])) as local:
            return [mapped(path) for path in local.paths]

    @cached_property
    def _repeats(self) -> list[Rows]:
        """How often each row of each shard is in the resampled split."""
        assert self.resampling
        name = self.version.manifest.columns_of("classes")[0].name
        labels = [self._tables([number])[0][name].to_numpy().copy() for number in range(len(self._shards))]
        counts = np.bincount(resampled_rows(np.concatenate(labels), self.resampling), minlength=sum(map(len, labels)))
        return np.split(counts, np.cumsum(list(map(len, labels)))[:-1])


def _trained_tokens(table: pa.Table, column: ShardColumn) -> Rows:
    labels = table[column.name if column.stored else column.follows].chunk(0)
    lengths = np.diff(labels.offsets)
    # One more value, so that an empty last row has a place to start at.
    trained = np.append(labels.flatten().to_numpy(zero_copy_only=False) != IGNORED, False)
    if column.is_next_token:  # nothing comes before the first token of a sequence
        packed = SEQ_LENGTHS.name in table.column_names
        sizes = table[SEQ_LENGTHS.name].chunk(0).flatten().to_numpy() if packed else lengths
        trained[np.cumsum(sizes) - sizes] = False
    return np.where(lengths, np.add.reduceat(trained, np.cumsum(lengths) - lengths, dtype=np.int64), 0)
