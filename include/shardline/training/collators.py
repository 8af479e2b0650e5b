"""Rows to padded batches. Padding goes by position, never by token value, so an end token that also pads is trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.catalog.manifest import Manifest

IGNORED = -100
Batch = dict[str, NDArray[Any]]
MODEL_COLUMNS = ("input_ids", "token_type_ids", "labels", "seq_lengths")


@dataclass(frozen=True)
class Collator:
    """A `data_collator` for `Trainer` or a `collate_fn` for `DataLoader`, for any kind of dataset."""

    pad_id: int
    kind: str
    multi_label_classes: int = 0
    pad_to_multiple_of: int = 1

    @classmethod
    def of(cls, manifest: Manifest, pad_to_multiple_of: int = 1) -> "Collator":
        ids = (manifest.tokenizer.id_of(role) for role in ("pad_token", "eos_token"))
        classes = len(manifest.class_weights.labels) if manifest.class_weights and manifest.multi_label else 0
        return cls(next((each for each in ids if each is not None), 0), manifest.kind, classes, pad_to_multiple_of)

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        names = [name for name in MODEL_COLUMNS if name in rows[0]]
        cells = {name: [np.asarray(row[name]) for row in rows] for name in names}
        columns = {name: pa.array(each if each[0].ndim else np.array(each)) for name, each in cells.items()}
        return as_tensors(self.arrays(columns))

    def arrays(self, columns: Mapping[str, pa.Array]) -> Batch:
        """A batch in NumPy from Arrow columns of the same rows."""
        lengths = np.diff(columns["input_ids"].offsets)
        width = -(-int(lengths.max(initial=1)) // self.pad_to_multiple_of) * self.pad_to_multiple_of
        filled = np.arange(width) < lengths[:, None]

        def padded(values: Any, padding: int) -> NDArray[np.int64]:
            result = np.full(filled.shape, padding, np.int64)
            result[filled] = values
            return result

        batch: Batch = {"input_ids": padded(columns["input_ids"].flatten().to_numpy(), self.pad_id)}
        if "token_type_ids" in columns:
            batch["token_type_ids"] = padded(columns["token_type_ids"].flatten().to_numpy(), 0)
        if self.kind == "classification":
            batch["labels"] = self._classes(columns["labels"])
        else:
            batch["labels"] = padded(columns.get("labels", columns["input_ids"]).flatten().to_numpy(), IGNORED)
        if "seq_lengths" not in columns:
            return batch | {"attention_mask": filled.astype(np.int64)}
        # With position ids that restart and no attention mask, `transformers` keeps each sequence to itself.
        sizes = columns["seq_lengths"].flatten().to_numpy()
        positions = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        batch["position_ids"] = np.where(filled, padded(positions, 0), np.arange(width) - lengths[:, None])
        batch["labels"][batch["position_ids"] == 0] = IGNORED
        return batch

    def _classes(self, labels: pa.Array) -> NDArray[Any]:
        if not self.multi_label_classes:
            return np.array(labels, np.int64)
        if pa.types.is_floating(labels.type.value_type):  # as `load` gives them
            return np.array(labels.flatten(), np.float32).reshape(len(labels), -1)
        return multi_hot(labels, self.multi_label_classes)


def multi_hot(labels: pa.ListArray, classes: int) -> NDArray[np.float32]:
    hot = np.zeros((len(labels), classes), np.float32)
    hot[np.repeat(np.arange(len(labels)), np.diff(labels.offsets)), labels.flatten()] = 1
    return hot


def as_tensors(batch: Batch) -> dict[str, Any]:
    import torch

    tensors: dict[str, Any] = {name: torch.from_numpy(values) for name, values in batch.items()}
    # Given a key-value cache, `transformers` would let attention cross from one packed sequence to the next.
    return tensors | {"use_cache": False} if "position_ids" in batch else tensors
