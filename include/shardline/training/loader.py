"""Collated batches straight from Arrow, that resume exactly on any number of ranks."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardline.errors import DatasetError
from shardline.frozen import key_of
from shardline.threads import ahead
from shardline.training import partitioning
from shardline.training.collators import MODEL_COLUMNS, Batch, Collator, as_tensors
from shardline.training.partitioning import Batching, Rows
from shardline.training.ranks import open_for_all_ranks, rank_and_world
from shardline.training.resampling import resampled_rows, resampling_of
from shardline.training.shard_cache import LocalShards, mapped

_TOKENS_AT_ONCE = 1 << 18


class _Position(NamedTuple):
    """Of the next batch."""

    epoch: int = 0
    window: int = 0
    batch: int = 0


class _Window(NamedTuple):
    tables: list[pa.Table]
    shard_of: Rows
    row_of: Rows
    lengths: Rows
    batches: list[Rows]


class Loader:
    """One pass over it is the rest of the current epoch. Every rank takes the same number of steps.

    `batch_size` rows, or `batch_tokens` tokens with padding, make one step of all ranks together, so the global batches
    are the same on any number of ranks. `workers` threads prepare batches ahead.

    Where a step has fewer rows than there are ranks, some get a batch of no rows, or with `fill_empty` one row of
    padding whose labels are all ignored. A rank's packed rows come as one flat row.
    """

    def __init__(
        self,
        uri: str | os.PathLike[str],
        version: str = "latest",
        *,
        split: str = "train",
        batch_size: int | None = None,
        batch_tokens: int | None = None,
        by_length: bool = False,
        shuffle: bool | None = None,
        drop_last: bool | None = None,
        fill_empty: bool = False,
        seed: int = 0,
        window_shards: int = 8,
        resample: bool = True,
        workers: int = 1,
        pad_to_multiple_of: int = 1,
        numpy: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self.version = open_for_all_ranks(uri, version)
        self._split, self._shards = split, self.version.shards(split)
        self._resampling = resampling_of(self.version, split, resample)
        self._collator = Collator.for_arrays(self.version, pad_to_multiple_of)
        self._workers, self._numpy, self._position = workers, numpy, _Position()
        self._fill_empty = fill_empty
        usual_rank, usual_world = rank_and_world()
        self._rank, self._world = usual_rank if rank is None else rank, world_size or usual_world
        shuffle, drop_last = (split == "train" if given is None else given for given in (shuffle, drop_last))
        self._batching = Batching(
            seed, shuffle, drop_last, by_length, window_shards, batch_size or 0, batch_tokens or 0
        )

        if (batch_size is None) == (batch_tokens is None):
            raise ValueError("Give either batch_size or batch_tokens.")
        if not 0 <= self._rank < self._world or (batch_size is not None and batch_size < self._world):
            raise ValueError(f"batch_size is for all {self._world} ranks together, and each of them needs a row.")
        if batch_tokens is not None and batch_tokens < (least := 2 * self._world * self.version.manifest.max_length):
            raise ValueError(f"batch_tokens must be at least {least}, so that every rank always gets a row.")
        if fill_empty and self.version.manifest.multi_label:
            raise ValueError(
                "fill_empty needs a label that the loss ignores, and multi-label data has none. "
                "Give a batch_size of at least two rows a rank instead."
            )
        if batch_size and drop_last and not self._resampling and len(self) == 0:
            raise ValueError(f"{split} has fewer than {batch_size} rows. Lower batch_size, or pass drop_last=False.")

    @property
    def epoch(self) -> int:
        return self._position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Epochs also follow by themselves. The current one keeps its place, so a resumed loop may call this."""
        self._position = self._position if epoch == self.epoch else _Position(epoch)

    def __len__(self) -> int:
        """The steps of the whole current epoch."""
        if not self._batching.rows:
            raise TypeError("With batch_tokens, the number of steps is known only once the rows are read.")
        sizes = np.array([each.sum() for each in self._repeats] if self._resampling else [s.rows for s in self._shards])
        return sum(partitioning.batch_count(int(sizes[shards].sum()), self._batching) for shards in self._windows())

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed out. It is the same on every rank."""
        return {"version": self.version.id, "settings": self._settings(), **self._position._asdict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["version"] != self.version.id:
            raise DatasetError(
                f"This state is of version {state['version']}, but the loader reads {self.version.id}. "
                f"To resume, pass version={state['version']!r}."
            )
        if state["settings"] != self._settings():
            raise DatasetError("This state is of a loader with another split, seed or batching. Resume with the same.")
        self._position = _Position(*(int(state[name]) for name in _Position._fields))

    def _settings(self) -> int:
        return int(key_of(self._split, self._batching, self._resampling)[:12], 16)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        start, windows = self._position, self._windows()
        numbers = range(start.window, len(windows))
        opened = ahead(lambda number: self._open(windows[number], start.epoch, number), numbers, min(self._workers, 1))
        for number, window in zip(numbers, opened, strict=True):
            done = start.batch if number == start.window else 0
            after = _Position(start.epoch, number + 1) if number + 1 < len(windows) else _Position(start.epoch + 1)
            for batch in self._collated(window, done):
                done += 1
                self._position = _Position(start.epoch, number, done) if done < len(window.batches) else after
                if not len(batch["input_ids"]):
                    batch = self._instead_of_empty(batch)
                yield batch if self._numpy else as_tensors(batch)
            if not window.batches:
                self._position = after

    def _instead_of_empty(self, batch: Batch) -> Batch:
        if self._fill_empty:
            return self._collator.filler(batch)
        if self._split == "train":
            warnings.warn(
                "This rank has no row in this step. Most models refuse an empty batch, and a rank that skips backward "
                "leaves the others waiting. To train, give the Loader fill_empty=True or drop_last=True.",
                stacklevel=3,
            )
        return batch

    def _windows(self) -> list[Rows]:
        return partitioning.windows_of([shard.tokens for shard in self._shards], self._batching, self.epoch)

    def _tables(self, numbers: Iterable[int]) -> list[pa.Table]:
        with closing(LocalShards(self.version, [self._shards[number] for number in numbers])) as local:
            return [mapped(path) for path in local.paths]

    @cached_property
    def _repeats(self) -> list[Rows]:
        """How often each row of each shard is in the resampled split."""
        assert self._resampling
        labels = [self._tables([number])[0]["labels"].to_numpy().copy() for number in range(len(self._shards))]
        counts = np.bincount(resampled_rows(np.concatenate(labels), self._resampling), minlength=sum(map(len, labels)))
        return np.split(counts, np.cumsum(list(map(len, labels)))[:-1])

    def _open(self, shards: Rows, epoch: int, number: int) -> _Window:
        tables = [
            table.select([name for name in MODEL_COLUMNS if name in table.column_names])
            for table in self._tables(shards)
        ]
        rows = [np.arange(len(table)) for table in tables]
        if self._resampling:
            rows = [np.repeat(each, self._repeats[shard]) for each, shard in zip(rows, shards, strict=True)]
        lengths = np.concatenate(
            [np.diff(t["input_ids"].chunk(0).offsets)[each] for t, each in zip(tables, rows, strict=True)]
        )
        shard_of = np.repeat(np.arange(len(tables), dtype=np.int32), list(map(len, rows)))
        batches = partitioning.batches_of(lengths, self._batching, epoch, number) if len(lengths) else []
        return _Window(tables, shard_of, np.concatenate(rows), lengths, batches)

    def _collated(self, window: _Window, first: int) -> Iterator[Batch]:
        def collate(start: int) -> list[Batch]:
            shares = [
                partitioning.share_of(each, self._rank, self._world) for each in window.batches[start : start + step]
            ]
            table = _gather(window, np.concatenate(shares))
            columns = {name: table[name].combine_chunks() for name in table.column_names}
            return self._collator.batches(columns, list(map(len, shares)))

        values = int(window.lengths.sum()) + len(window.lengths) * self._collator.hot_classes
        step = max(1, _TOKENS_AT_ONCE * self._world * len(window.batches) // max(1, values))
        for batches in ahead(collate, range(first, len(window.batches), step), self._workers):
            yield from batches


def _gather(window: _Window, positions: Rows) -> pa.Table:
    """Shard by shard, since `take` over several would first copy all of them into one."""
    order = np.argsort(window.shard_of[positions], kind="stable")
    shards, starts = np.unique(window.shard_of[positions[order]], return_index=True)
    rows = np.split(window.row_of[positions[order]], starts[1:])
    parts = [window.tables[shard].take(each) for shard, each in zip(shards, rows, strict=False)]
    return pa.concat_tables(parts).take(np.argsort(order)) if parts else window.tables[0][:0]
