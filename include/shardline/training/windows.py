"""A split's rows, resampled if need be, a window of shards at a time."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardline.catalog.version import Version
from shardline.spec.shard_schema import IGNORED
from shardline.training import partitioning
from shardline.training.collators import MODEL_COLUMNS
from shardline.training.partitioning import Batching, Rows
from shardline.training.resampling import resampled_rows, resampling_of
from shardline.training.shard_cache import LocalShards, mapped


class Window(NamedTuple):
    tables: list[pa.Table]
    shard_of: Rows
    row_of: Rows
    lengths: Rows

    def take(self, positions: Rows) -> pa.Table:
        """Shard by shard, since `take` over several would first copy all of them into one."""
        order = np.argsort(self.shard_of[positions], kind="stable")
        shards, starts = np.unique(self.shard_of[positions[order]], return_index=True)
        rows = np.split(self.row_of[positions[order]], starts[1:])
        parts = [self.tables[shard].take(each) for shard, each in zip(shards, rows, strict=False)]
        return pa.concat_tables(parts).take(np.argsort(order)) if parts else self.tables[0][:0]

    def trained_tokens(self) -> Rows:
        """For each row of a language model's data."""
        starts = np.cumsum([0, *map(len, self.tables)])
        return np.concatenate(list(map(_trained_tokens, self.tables)))[starts[self.shard_of] + self.row_of]


class Windows:
    def __init__(self, version: Version, split: str, resample: bool, kept: Sequence[str] = ()) -> None:
        self.version, self._shards = version, version.shards(split)
        self.resampling = resampling_of(version, split, resample)
        self._columns = [*MODEL_COLUMNS, *kept]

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
        lengths = [np.diff(t["input_ids"].chunk(0).offsets)[each] for t, each in zip(tables, rows, strict=True)]
        shard_of = np.repeat(np.arange(len(tables), dtype=np.int32), list(map(len, rows)))
        return Window(tables, shard_of, np.concatenate(rows), np.concatenate(lengths))

    def _tables(self, numbers: Iterable[int]) -> list[pa.Table]:
        with closing(LocalShards(self.version, [self._shards[number] for number in numbers])) as local:
            return [mapped(path) for path in local.paths]

    @cached_property
    def _repeats(self) -> list[Rows]:
        """How often each row of each shard is in the resampled split."""
        assert self.resampling
        labels = [self._tables([number])[0]["labels"].to_numpy().copy() for number in range(len(self._shards))]
        counts = np.bincount(resampled_rows(np.concatenate(labels), self.resampling), minlength=sum(map(len, labels)))
        return np.split(counts, np.cumsum(list(map(len, labels)))[:-1])


def _trained_tokens(table: pa.Table) -> Rows:
    """The first token of a sequence has no loss, since nothing comes before it."""
    labels = table["labels" if "labels" in table.column_names else "input_ids"].chunk(0)
    offsets, trained = labels.offsets.to_numpy(), labels.flatten().to_numpy() != IGNORED
    sizes = (
        table["seq_lengths"].chunk(0).flatten().to_numpy() if "seq_lengths" in table.column_names else np.diff(offsets)
    )
    trained[np.cumsum(sizes) - sizes] = False
    return np.add.reduceat(trained, offsets[:-1] - offsets[0], dtype=np.int64)
