"""Collated batches straight from Arrow, that resume exactly on any number of ranks."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate, starmap
from typing import Any, NamedTuple, override

import numpy as np

from shardline.catalog.version import Version
from shardline.errors import DatasetError
from shardline.frozen import key_of
from shardline.spec.shard_schema import IGNORED
from shardline.threads import ahead
from shardline.training import lightning, mixing, partitioning, ranks, wrappers
from shardline.training.collators import Collator, as_tensors
from shardline.training.padding import Batch, width_of
from shardline.training.partitioning import Batching, Rows
from shardline.training.progress import Position, Progress, Start, in_worker
from shardline.training.ranks import Place
from shardline.training.windows import Outline, Wanted, Window, Windows

_TOKENS_AT_ONCE = 1 << 18
_NO_FILLER = "This data has no label that every loss ignores: give a batch_size of at least two rows a rank."


class Step(NamedTuple):
    batch: Batch
    rows: int
    """Of all ranks together."""
    is_last: bool


class Loader:
    """One pass over it is an epoch, or the rest of one after a state is loaded. All ranks take as many steps.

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
        fill_empty: bool | None = None,
        seed: int = 0,
        window_shards: int = partitioning.WINDOW_SHARDS,
        resample: bool = True,
        mix: Mapping[str, float] | None = None,
        source: str | None = None,
        workers: int = 1,
        pad_to_multiple_of: int = 1,
        keep: Sequence[str] = (),
        counts: bool = False,
        numpy: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        tensor_parallel: int = 1,
    ) -> None:
        if (batch_size is None) == (batch_tokens is None):
            raise ValueError("Give either batch_size or batch_tokens.")
        self.split, self._keep = split, [keep] if isinstance(keep, str) else list(keep)
        self._wanted = Wanted(resample, mix, source)
        self._workers, self._numpy, self._counts, self._fill_empty = workers, numpy, counts, fill_empty
        self._multiple = self._budgeted_multiple = pad_to_multiple_of
        self._given_place, self.tensor_parallel = (rank, world_size), tensor_parallel
        self._parents_place: Place | None = None
        shuffle, drop_last = (split == "train" if given is None else given for given in (shuffle, drop_last))
        self._batching = Batching(
            seed, shuffle, drop_last, by_length, window_shards, batch_size or 0, batch_tokens or 0
        )
        self._progress = Progress()
        self._follows_latest = version == "latest"
        self._open(ranks.open_for_all_ranks(uri, version))

        manifest = self.version.manifest
        kept = [column.name for column in manifest.columns_of("kept")]
        if absent := [name for name in self._keep if name not in kept]:
            raise ValueError(f"This version has no column {absent[0]!r}. Add it to output.keep, and build again.")
        if fill_empty and not manifest.rows_can_be_ignored:
            raise ValueError(f"fill_empty cannot be used. {_NO_FILLER}")
        if batch_size and drop_last and not self._windows.resampling and len(self) == 0:
            raise ValueError(f"{split} has fewer than {batch_size} rows. Lower batch_size, or pass drop_last=False.")
        self._require_a_row_each(world_size or 1)
        if not numpy or "torch" in sys.modules:
            from torch.utils.data import IterableDataset

            IterableDataset.register(Loader)  # not a base class, since NumPy's batches need no PyTorch

    def _open(self, version: Version) -> None:
        self._windows = Windows(version, self.split, self._wanted, self._keep)
        self._collator = Collator.for_arrays(version, self._multiple)
        self._step_counts: dict[int, int] = {}

    @property
    def version(self) -> Version:
        """The version being read. `latest` is agreed on here, since the process group may start after the loader."""
        if self._follows_latest and ranks.has_process_group() and not in_worker():
            self._follows_latest = False
            if (agreed := ranks.agreed_latest(self._windows.version)) and agreed is not self._windows.version:
                self._open(agreed)
        return self._windows.version

    @property
    def epoch(self) -> int:
        return self._progress.position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Epochs also follow by themselves. A state that was just loaded keeps its place, if it is of this epoch."""
        wrappers.refuse_if_dealt_out(self)
        self._progress.set_epoch(epoch)

    def __len__(self) -> int:
        """The steps of the whole current epoch. With `batch_tokens` that takes a read of the split."""
        _ = self.version
        steps_of = partial(self._steps_of, lengths_of=cache(self._windows.lengths))
        if trainer := lightning.trainer_of(self):
            return lightning.steps_of_every_epoch(trainer, self._batching, steps_of)
        return steps_of(self.epoch)

    def _steps_of(self, epoch: int, lengths_of: Callable[[int], Rows]) -> int:
        def of_window(number: int, outline: Outline) -> int:
            if self._batching.rows:
                return partitioning.batch_count(self._windows.rows_in(outline), self._batching)
            if isinstance(outline, list):
                return len(self._planned(outline, epoch, number)[1])
            return len(self._batches_of(np.concatenate(list(map(lengths_of, outline.tolist())), axis=1), epoch, number))

        if epoch not in self._step_counts:
            self._step_counts[epoch] = sum(starmap(of_window, enumerate(self._windows.of_epoch(self._batching, epoch))))
        return self._step_counts[epoch]

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed out. It is the same on every rank."""
        return {
            "version": self.version.id,
            "settings": self._settings(self._budgeted_multiple),
            **self._progress.state(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["version"] != self.version.id:
            raise DatasetError(
                f"This state is of version {state['version']}, but the loader reads {self.version.id}. "
                f"To resume, pass version={state['version']!r}."
            )
        # A run whose budget has left out `pad_to_multiple_of` goes on with the batches that it had.
        multiple = next((each for each in (self._multiple, 1) if state["settings"] == self._settings(each)), None)
        if multiple is None:
            raise DatasetError(
                "This state is of a loader with another mix, or another split, seed or batching. Resume with the same."
            )
        self._budgeted_multiple, self._step_counts = multiple, {}
        self._progress.load(state)

    def _settings(self, multiple: int) -> int:
        padding = [multiple] if multiple > 1 and self._batching.tokens else []
        sources = [self._windows.repeats, self._wanted.source] if self.version.manifest.mix else []
        return int(key_of(self.split, self._batching, self._windows.resampling, *padding, *sources)[:12], 16)

    @override
    def __getstate__(self) -> dict[str, Any]:
        """Checks the wrappers and settles the rank now, since a `DataLoader`'s workers can see neither."""
        wrappers.require_fit_wrappers(self)
        place = self._place() if ranks.has_process_group() and self.version else None
        self._collator.watch()
        return vars(self) | {"_parents_place": place}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        wrappers.require_fit_wrappers(self)
        start = self._progress.begin() if in_worker() else None  # its state is asked for before its first batch
        return (step.batch for step in self._steps(start))

    def prepared_steps(self, even: bool) -> Iterator[Step]:
        """The steps for accelerate. With `even`, repeated rows make all shares equally long, as gathering needs."""
        return self._steps(None, prepared=True, even=even)

    def _place(self) -> Place:
        if self._parents_place and in_worker():
            return self._parents_place
        place = ranks.place_in_job(*self._given_place, self.tensor_parallel)
        self._require_a_row_each(place.world)
        return place

    def _require_a_row_each(self, world: int) -> None:
        manifest = self.version.manifest
        least = world * sum(width_of(c.max_length or manifest.max_length, self._multiple) for c in manifest.sequences)
        if 0 < self._batching.rows < world:
            raise ValueError(f"batch_size is for all {world} ranks together, and each of them needs a row.")
        if not self._batching.rows and self._batching.tokens < least:
            raise ValueError(f"batch_tokens must be at least {least}, for one row of max_length on each rank.")

    def _steps(self, start: Start | None, prepared: bool = False, even: bool = False) -> Iterator[Step]:
        place = self._place()
        start = start or self._begin()
        epoch, first_window, first_batch = start.position
        windows, skip = self._windows.of_epoch(self._batching, epoch), start.skip
        numbers = range(first_window, len(windows))
        opened = ahead(lambda number: self._planned(windows[number], epoch, number), numbers, min(self._workers, 1))
        for number, (window, batches) in zip(numbers, opened, strict=True):
            first = (first_batch if number == first_window else 0) + skip
            own = range(first, len(batches), start.stride)
            skip = first + len(own) * start.stride - len(batches)
            if not prepared and self._given_place == (None, None) and place.world > 1 and number == first_window:
                wrappers.require_prepared(self.split == "train", any(len(each) % place.world for each in batches))
            collated = self._collated(window, [batches[at] for at in own], place, even, fills=prepared)
            for at, batch in zip(own, collated, strict=True):
                ends_window = at + 1 == len(batches)
                is_last = ends_window and number + 1 == len(windows)
                after = Position(epoch, number + 1) if ends_window else Position(epoch, number, at + 1)
                self._progress.reach(after, start, is_last)
                yield Step(batch if self._numpy else as_tensors(batch), len(batches[at]), is_last)
        self._progress.finish(start)

    def _begin(self) -> Start:
        """Where this pass starts."""
        if not (trainer := lightning.trainer_of(self)):
            return self._progress.begin()
        # By Lightning's own count: it does not always load a state that it has saved, and saves none of a `DataLoader`.
        epoch, done = lightning.progress_of(trainer, partial(self._steps_of, lengths_of=self._windows.lengths))
        self._progress.set_epoch(epoch)
        return self._progress.begin()._replace(skip=0 if self._progress.position[1:] != (0, 0) else done)

    def _planned(self, outline: Outline, epoch: int, number: int) -> tuple[Window, list[Rows]]:
        window = self._windows.open(outline, self._batching, epoch, number)
        if window.blend:
            return window, mixing.batches_of(window.blend, window.lengths, self._batching, self._budgeted_multiple)
        return window, self._batches_of(window.lengths, epoch, number)

    def _batches_of(self, lengths: Rows, epoch: int, number: int) -> list[Rows]:
        if not lengths.size:
            return []
        return partitioning.batches_of(lengths, self._batching, epoch, number, self._budgeted_multiple)

    def _collated(self, window: Window, batches: list[Rows], place: Place, even: bool, fills: bool) -> Iterator[Batch]:
        manifest = self._windows.version.manifest
        # The labels of a repeated row are left out of the loss. Numbers to predict have no value that says so.
        ignored = [column.name for column in manifest.columns_of("targets", "classes")]
        counts_of = self._counter(window, place.world) if self._counts else None

        def collate(first: int) -> list[Batch]:
            some = batches[first : first + at_once]
            if even:
                shares, own = zip(*(partitioning.even_share_of(each, *place) for each in some), strict=True)
            else:
                shares = tuple(partitioning.share_of(each, *place) for each in some)
            table, sizes = window.take(np.concatenate(shares)), list(map(len, shares))
            collated = self._collator.batches(
                {name: table[name].combine_chunks() for name in table.column_names}, sizes
            )
            starts = list(accumulate(sizes, initial=0))
            for at, batch in enumerate(collated):
                if even:
                    for name in ignored:
                        batch[name][own[at] :] = IGNORED
                elif not sizes[at]:
                    batch |= self._instead_of_empty(batch, fills)
                for name in self._keep:
                    values = table[name].slice(starts[at], sizes[at]).combine_chunks()
                    batch[name] = (values.flatten() if self._collator.packed else values).to_pylist()
                if counts_of:
                    batch |= counts_of(some[at])
            return collated

        values = int(window.lengths.sum()) + len(window.row_of) * self._collator.hot_classes
        per_step = values * sum(map(len, batches)) // max(1, len(window.row_of) * len(batches))
        at_once = max(1, _TOKENS_AT_ONCE * place.world // max(1, per_step))
        for collated in ahead(collate, range(0, len(batches), at_once), self._workers):
            yield from collated

    def _counter(self, window: Window, world: int) -> Callable[[Rows], Batch]:
        """What gives the counts of a step, from the rows of all its ranks."""
        manifest = self._windows.version.manifest
        by_token = manifest.label_column if manifest.label_scope == "token" else None
        row_tokens = window.trained_tokens(by_token) if by_token else window.lengths.sum(0)
        row_items = len(manifest.labels) if manifest.multi_label else 1

        def counts_of(rows: Rows) -> Batch:
            tokens = int(row_tokens[rows].sum())
            items = tokens if by_token else len(rows) * row_items
            # An even share for each rank, since their gradients are averaged.
            return {"step_rows": len(rows), "step_tokens": tokens, "num_items_in_batch": max(items, 1) / world}

        return counts_of

    def _instead_of_empty(self, batch: Batch, fills: bool) -> Batch:
        if self._fill_empty is False or not (self._fill_empty or fills or self.split == "train"):
            return batch
        if not self._windows.version.manifest.rows_can_be_ignored:
            raise ValueError(f"This rank has no row in this step, and none can stand in. {_NO_FILLER}")
        return self._collator.filler(batch)
