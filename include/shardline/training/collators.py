"""Rows to padded batches. Padding goes by position, never by token value, so an end token that also pads is trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.catalog.manifest import IGNORED
from shardline.catalog.version import Version

Batch = dict[str, NDArray[Any]]
MODEL_COLUMNS = ("input_ids", "token_type_ids", "labels", "seq_lengths")
_MOST_STORED_CLASSES = 1000


def keeps_label_ids(version: Version) -> bool:
    """Whether multi-hot labels would dwarf the rows, and so are made only as each row is read."""
    return version.manifest.multi_label and len(version.labels) > _MOST_STORED_CLASSES


@dataclass(frozen=True)
class Collator:
    """A `data_collator` for `Trainer` or a `collate_fn` for `DataLoader`, for any kind of dataset."""

    pad_id: int
    has_classes: bool
    pad_to_multiple_of: int = 1
    packed: bool = False
    hot_classes: int = 0
    """If set, lists of label ids become multi-hot rows of this width."""

    @classmethod
    def of(cls, version: Version, pad_to_multiple_of: int = 1) -> Collator:
        manifest = version.manifest
        hot_classes = len(version.labels) * keeps_label_ids(version)
        return cls(manifest.tokenizer.pad_id, bool(version.labels), pad_to_multiple_of, manifest.packed, hot_classes)

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        if self.packed and "seq_lengths" not in rows[0]:
            raise ValueError(
                "These packed rows have lost seq_lengths, so attention would cross from one example to the next. "
                "Give TrainingArguments remove_unused_columns=False."
            )
        names = [name for name in MODEL_COLUMNS if name in rows[0]]
        cells = {name: [np.asarray(row[name]) for row in rows] for name in names}
        if self.hot_classes and "labels" in cells:
            cells["labels"] = [as_multi_hot(labels, self.hot_classes) for labels in cells["labels"]]
        columns = {name: pa.array(each if each[0].ndim else np.array(each)) for name, each in cells.items()}
        return as_tensors(self.batches(columns, [len(rows)])[0])

    def batches(self, columns: Mapping[str, pa.Array], sizes: Sequence[int]) -> list[Batch]:
        """Consecutive rows of Arrow columns as batches of the given sizes, in NumPy."""
        tokens, labels = self._by_token(columns), self._by_row(columns)
        lengths = np.diff(columns["input_ids"].offsets)
        offsets = np.append(0, np.cumsum(lengths))
        batches = []
        for start, stop in pairwise(accumulate(sizes, initial=0)):
            width = -(-int(lengths[start:stop].max(initial=1)) // self.pad_to_multiple_of) * self.pad_to_multiple_of
            past_end = np.arange(width) - lengths[start:stop, None]
            filled = past_end < 0
            batch: Batch = {} if labels is None else {"labels": labels[start:stop]}
            for name, (values, padding) in tokens.items():
                # Padding counts its positions from 0, as a sequence of its own.
                batch[name] = past_end if name == "position_ids" else np.full(filled.shape, padding, np.int64)
                batch[name][filled] = values[offsets[start] : offsets[stop]]
            # With position ids that restart and no attention mask, `transformers` keeps each sequence to itself.
            batches.append(batch if "position_ids" in batch else batch | {"attention_mask": filled.astype(np.int64)})
        return batches

    def filler(self, empty: Batch) -> Batch:
        """One row in place of none. It has no gradient, but lets a rank take the step with the others."""
        # Attended to, since a mean over no tokens is NaN, and so would its gradient be.
        fill = {"input_ids": self.pad_id, "labels": IGNORED, "attention_mask": 1}
        row = {name: np.full((1, *each.shape[1:]), fill.get(name, 0), each.dtype) for name, each in empty.items()}
        if "position_ids" in row:
            row["position_ids"][0] = np.arange(row["position_ids"].shape[1])
        return row

    def _by_token(self, columns: Mapping[str, pa.Array]) -> dict[str, tuple[NDArray[Any], int]]:
        """Each column's values, end to end, and what it is padded with."""

        def flat(name: str) -> NDArray[np.int64]:
            return columns[name].flatten().to_numpy().astype(np.int64)

        tokens = {"input_ids": (flat("input_ids"), self.pad_id)}
        if "token_type_ids" in columns:
            tokens["token_type_ids"] = flat("token_type_ids"), 0
        if not self.has_classes:
            tokens["labels"] = flat("labels" if "labels" in columns else "input_ids"), IGNORED
        if "seq_lengths" in columns:
            starts = np.cumsum(sizes := flat("seq_lengths")) - sizes
            tokens["position_ids"] = np.arange(sizes.sum()) - np.repeat(starts, sizes), 0
            tokens["labels"][0][starts] = IGNORED
        return tokens

    def _by_row(self, columns: Mapping[str, pa.Array]) -> NDArray[Any] | None:
        if not self.has_classes or (labels := columns.get("labels")) is None:
            return None
        if pa.types.is_integer(labels.type):
            return np.array(labels, np.int64)
        if self.hot_classes and pa.types.is_integer(labels.type.value_type):
            return multi_hot(labels, self.hot_classes)
        return np.array(labels.flatten(), np.float32).reshape(len(labels), -1 if len(labels) else labels.type.list_size)


def multi_hot(labels: pa.ListArray, classes: int) -> NDArray[np.float32]:
    hot = np.zeros((len(labels), classes), np.float32)
    hot[np.repeat(np.arange(len(labels)), np.diff(labels.offsets)), labels.flatten()] = 1
    return hot


def as_multi_hot(labels: Any, classes: int) -> NDArray[np.float32]:
    """One row's labels, whether they are still ids or have been made multi-hot already."""
    values = np.asarray(labels)
    if len(values) == classes and values.max() <= 1:
        return values.astype(np.float32)
    return multi_hot(pa.array([values.astype(np.int64)]), classes)[0]


def as_tensors(batch: Batch) -> dict[str, Any]:
    import torch

    tensors: dict[str, Any] = {name: torch.from_numpy(values) for name, values in batch.items()}
    # Given a key-value cache, `transformers` would let attention cross from one packed sequence to the next.
    return tensors | {"use_cache": False} if "position_ids" in batch else tensors
