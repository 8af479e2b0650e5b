"""Rows to batches, by the columns that a version declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from itertools import accumulate, pairwise
from typing import Any, override

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.catalog.version import Version
from shardline.spec.shard_schema import IGNORED, SEQ_LENGTHS, TOKEN_TYPE_IDS, ShardColumn, ShardSchema
from shardline.training.columns import as_multi_hot, batch_dtype, late_classes, multi_hot
from shardline.training.flattening import boundaries, flattened
from shardline.training.padding import Batch, Bounds, padded
from shardline.training.row_check import SET_UP, RowCheck, row_check_of


@dataclass(frozen=True)
class Collator:
    """A `data_collator` for `Trainer` or a `collate_fn` for `DataLoader`, for any kind of dataset."""

    schema: ShardSchema = field(hash=False)
    pad_to_multiple_of: int = 1
    hot_classes: int = 0
    """If set, lists of label ids become multi-hot rows of this width."""
    check: RowCheck | None = None

    @classmethod
    def of(cls, version: Version, pad_to_multiple_of: int = 1) -> Collator:
        return cls.for_arrays(version, pad_to_multiple_of).watch()

    @classmethod
    def for_arrays(cls, version: Version, pad_to_multiple_of: int = 1) -> Collator:
        """For `batches`, which needs no PyTorch."""
        manifest = version.manifest
        # Not the whole manifest, which would be pickled for each worker.
        schema = ShardSchema(**{name: getattr(manifest, name) for name in ShardSchema.model_fields})
        return cls(schema, pad_to_multiple_of, late_classes(manifest), row_check_of(manifest))

    @cached_property
    def packed(self) -> bool:
        return self.schema.packed

    @cached_property
    def _columns(self) -> list[ShardColumn]:
        """Token types pass even if they are not declared, since users add them for models that ask for them."""
        return list({column.name: column for column in (TOKEN_TYPE_IDS, *self.schema.model_columns)}.values())

    @cached_property
    def _sequences(self) -> list[list[ShardColumn]]:
        """Each sequence, and then the columns that follow it."""
        return [[own, *(each for each in self._columns if each.follows == own.name)] for own in self.schema.sequences]

    @cached_property
    def _inputs(self) -> list[str]:
        return [column.name for column in self.schema.columns_of("tokens")]

    def watch(self) -> Collator:
        """Has this process's model checked for packing, even if the batches are made in a `DataLoader`'s workers."""
        if self.packed and find_spec("torch"):
            from shardline.training import model_watch

            model_watch.start()
        return self

    @override
    def __getstate__(self) -> dict[str, Any]:
        """Watches again: it is pickled as workers start, perhaps for another model than the last."""
        return vars(self.watch())

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """A batch of tensors. A row with no tokens only holds a place, and is left out."""
        has_lengths = SEQ_LENGTHS.name in rows[0]
        if self.packed and not has_lengths:
            raise ValueError(
                "These packed rows have lost seq_lengths, so attention would cross from one example to the next. "
                f"Give TrainingArguments remove_unused_columns=False, or {SET_UP}."
            )
        inputs = self._inputs
        if lost := [name for name in inputs if name not in rows[0]]:
            raise ValueError(
                f"These rows have lost {lost[0]}. Give TrainingArguments remove_unused_columns=False, or {SET_UP}."
            )
        real = [row for row in rows if any(len(row[name]) for name in inputs)]
        cells = {
            column.name: self._cells(column, real or rows[:1]) for column in self._columns if column.name in rows[0]
        }
        if real and self.check:
            self.check.require_as_stored(cells, has_lengths)
        columns = {name: pa.array(each if each[0].ndim else np.array(each)) for name, each in cells.items()}
        (batch,) = self.batches(columns, [len(real)])
        return as_tensors(batch if real else self.filler(batch))

    def _cells(self, column: ShardColumn, rows: Sequence[Mapping[str, Any]]) -> list[NDArray[Any]]:
        name = column.name
        if column.per == "label" and self.hot_classes:
            return [as_multi_hot(row[name], self.hot_classes) for row in rows]
        dtype = np.dtype(batch_dtype(column)) if column.per == "token" else None  # an empty list has no type of its own
        return [np.asarray(row[name], dtype) for row in rows]

    def batches(self, columns: Mapping[str, pa.Array], sizes: Sequence[int]) -> list[Batch]:
        """Consecutive rows of Arrow columns as batches of the given sizes, in NumPy. Absent columns are left out."""
        bounds = list(pairwise(accumulate(sizes, initial=0)))
        batches: list[Batch] = [{} for _ in bounds]
        for column in self._columns:
            if column.per in ("row", "label") and (name := column.name) in columns:
                values = self._by_row(column, columns[name])
                for batch, (start, stop) in zip(batches, bounds, strict=True):
                    batch[name] = values[start:stop]
        for sequence, *followers in self._sequences:
            if sequence.name in columns:
                for batch, part in zip(batches, self._by_token(sequence, followers, columns, bounds), strict=True):
                    batch |= part
        return batches

    def filler(self, empty: Batch) -> Batch:
        """One row in place of none, so that a rank can take the step with the others. Its labels are IGNORED."""
        fill = {column.name: IGNORED if column.padding is None else column.padding for column in self._columns}
        # Attended to, since a mean over no tokens is NaN, and so would its gradient be.
        fill |= {column.attention_mask: 1 for column in self._columns if column.attention_mask}
        bounds = boundaries(np.array([self.pad_to_multiple_of])) if self.packed else {}
        return {
            name: bounds[name] if name in bounds else np.full((1, *each.shape[1:]), fill[name], each.dtype)
            for name, each in empty.items()
        }

    def _by_row(self, column: ShardColumn, labels: pa.Array) -> NDArray[Any]:
        if not pa.types.is_nested(labels.type):
            return np.array(labels, batch_dtype(column))
        if self.hot_classes and pa.types.is_integer(labels.type.value_type):
            return multi_hot(labels, self.hot_classes)
        return np.array(labels.flatten(), np.float32).reshape(len(labels), -1 if len(labels) else labels.type.list_size)

    def _by_token(
        self, sequence: ShardColumn, followers: list[ShardColumn], columns: Mapping[str, pa.Array], bounds: Bounds
    ) -> list[Batch]:
        """For each batch: a sequence, the columns that follow it, and its mask or its boundaries."""
        tokens = {}
        for column in (sequence, *followers):
            if column.name in columns or column.is_next_token:  # unless they are given, those are the tokens themselves
                values = columns.get(column.name, columns[sequence.name]).flatten().to_numpy(zero_copy_only=False)
                tokens[column.name] = values.astype(batch_dtype(column), copy=False), column.padding or 0
        lengths = np.diff(columns[sequence.name].offsets)[: bounds[-1][1]]
        if not self.packed:
            return padded(tokens, lengths, bounds, self.pad_to_multiple_of, sequence.attention_mask)
        next_tokens = [column.name for column in followers if column.is_next_token]
        offsets, batches = np.append(0, np.cumsum(lengths)), []
        for start, stop in bounds:
            own = {name: (ids[offsets[start] : offsets[stop]], padding) for name, (ids, padding) in tokens.items()}
            sizes = columns[SEQ_LENGTHS.name][start:stop].flatten().to_numpy().astype(np.int64)
            batches.append(flattened(own, sizes, self.pad_to_multiple_of, next_tokens))
        return batches


def as_tensors(batch: Batch) -> dict[str, Any]:
    import torch

    tensors = {name: torch.from_numpy(each) if isinstance(each, np.ndarray) else each for name, each in batch.items()}
    if "position_ids" not in batch:
        return tensors
    from shardline.training import model_watch

    model_watch.expect(tensors)
    # Given a key-value cache, `transformers` would let attention cross from one packed sequence to the next.
    return tensors | {"use_cache": False}
