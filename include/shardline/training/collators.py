"""Rows to batches. Padding goes by position, never by token value, so an end token that also pads is trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, override

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.catalog.manifest import Manifest
from shardline.catalog.version import Version
from shardline.spec.shard_schema import IGNORED
from shardline.training.flattening import BY_TOKEN, boundaries

Batch = dict[str, Any]
"""NumPy arrays and, for packed rows, the longest length as an integer."""
_Tokens = dict[str, tuple[NDArray[Any], int]]
"""Each column's values, end to end, and what it is padded with."""
MODEL_COLUMNS = ("input_ids", "token_type_ids", "labels", "seq_lengths")
_MOST_STORED_CLASSES = 1000
_SET_UP = "set the trainer up with **shardline.for_trainer(uri, args)"


def keeps_label_ids(version: Version) -> bool:
    """Whether multi-hot labels would dwarf the rows, and so are made only as each row is read."""
    return version.manifest.multi_label and len(version.labels) > _MOST_STORED_CLASSES


class Examples(NamedTuple):
    longest: int
    endings: frozenset[int]
    """The tokens that they end with, unless they have `full` tokens or more. Empty if that may be any."""
    full: int

    def are_whole(self, ids: NDArray[Any], sizes: NDArray[Any]) -> bool:
        if len(ids) != sizes.sum():
            return False
        return not self.endings or self.endings.issuperset(ids[sizes.cumsum() - 1][sizes < self.full].tolist())


def _examples_of(manifest: Manifest) -> Examples:
    stats = [unit.tokens for unit in manifest.units if unit.tokens.examples]
    rounded = max(length for each in stats for length in each.lengths)  # down, to two digits
    is_known = not (manifest.kind == "text" and manifest.packed) and all(each.endings for each in stats)
    endings = frozenset(token for each in stats for token in each.endings if is_known)
    full = manifest.max_length - (manifest.kind == "text")  # a document's row may have given one token to the next
    return Examples(min(manifest.max_length, rounded + rounded // 10), endings, full)


@dataclass(frozen=True)
class Collator:
    """A `data_collator` for `Trainer` or a `collate_fn` for `DataLoader`, for any kind of dataset."""

    pad_id: int
    has_classes: bool
    pad_to_multiple_of: int = 1
    packed: bool = False
    hot_classes: int = 0
    """If set, lists of label ids become multi-hot rows of this width."""
    examples: Examples | None = None
    """If set, rows that cannot be made of these are refused."""

    @classmethod
    def of(cls, version: Version, pad_to_multiple_of: int = 1) -> Collator:
        return cls.for_arrays(version, pad_to_multiple_of).watch()

    @classmethod
    def for_arrays(cls, version: Version, pad_to_multiple_of: int = 1) -> Collator:
        """For `batches`, which needs no PyTorch."""
        manifest = version.manifest
        hot_classes = len(version.labels) * keeps_label_ids(version)
        examples = None if version.labels else _examples_of(manifest)
        return cls(
            manifest.tokenizer.pad_id, bool(version.labels), pad_to_multiple_of, manifest.packed, hot_classes, examples
        )

    def watch(self) -> Collator:
        """The batches may be made in a `DataLoader`'s workers, while the model is in this process."""
        if self.packed and find_spec("torch"):
            from shardline.training import model_watch

            model_watch.start()
        return self

    @override
    def __getstate__(self) -> dict[str, Any]:
        """Workers are starting, perhaps for another model than the last."""
        return vars(self.watch())

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """A row with no tokens only holds a place, and is left out."""
        if self.packed and "seq_lengths" not in rows[0]:
            raise ValueError(
                "These packed rows have lost seq_lengths, so attention would cross from one example to the next. "
                f"Give TrainingArguments remove_unused_columns=False, or {_SET_UP}."
            )
        names, real = (
            [name for name in MODEL_COLUMNS if name in rows[0]],
            [row for row in rows if len(row["input_ids"])],
        )
        cells = {name: [np.asarray(row[name]) for row in real or rows[:1]] for name in names}
        if real and self.examples:
            self._require_as_stored(cells, self.examples)
        if self.hot_classes and "labels" in cells:
            cells["labels"] = [as_multi_hot(labels, self.hot_classes) for labels in cells["labels"]]
        columns = {name: pa.array(each if each[0].ndim else np.array(each)) for name, each in cells.items()}
        (batch,) = self.batches(columns, [len(real)])
        return as_tensors(batch if real else self.filler(batch))

    def _require_as_stored(self, cells: Mapping[str, list[NDArray[Any]]], examples: Examples) -> None:
        ids = cells["input_ids"]
        lengths = cells.get("seq_lengths") or [np.array([len(each)]) for each in ids]
        if ("seq_lengths" in cells) != self.packed or max(each.max() for each in lengths) > examples.longest:
            harm = "were packed again, which loses the bounds of their examples"
        elif not all(map(examples.are_whole, ids, lengths, strict=True)):
            harm = "were cut, which loses their ends"
        else:
            return
        raise ValueError(
            f"These rows {harm}. TRL does that by its max_length and packing: {_SET_UP}. "
            "For shorter rows, build the dataset with a lower tokenizer.max_length."
        )

    def batches(self, columns: Mapping[str, pa.Array], sizes: Sequence[int]) -> list[Batch]:
        """Consecutive rows of Arrow columns as batches of the given sizes, in NumPy."""
        tokens, labels = self._by_token(columns), self._by_row(columns)
        lengths = np.diff(columns["input_ids"].offsets)[: sum(sizes)]
        bounds = list(pairwise(accumulate(sizes, initial=0)))
        if "seq_lengths" in columns:
            offsets, batches = np.append(0, np.cumsum(lengths)), []
            for start, stop in bounds:
                own = {name: (ids[offsets[start] : offsets[stop]], padding) for name, (ids, padding) in tokens.items()}
                batches.append(
                    self._flat(own, columns["seq_lengths"][start:stop].flatten().to_numpy().astype(np.int64))
                )
        else:
            batches = self._padded(tokens, lengths, bounds)
        if labels is None:
            return batches
        return [{"labels": labels[start:stop]} | batch for (start, stop), batch in zip(bounds, batches, strict=True)]

    def filler(self, empty: Batch) -> Batch:
        """One row in place of none. It has no gradient, but lets a rank take the step with the others."""
        # Attended to, since a mean over no tokens is NaN, and so would its gradient be.
        fill = {"input_ids": self.pad_id, "labels": IGNORED, "attention_mask": 1}
        bounds = boundaries(np.array([empty["input_ids"].shape[1]])) if self.packed else {}
        return {
            name: bounds[name] if name in bounds else np.full((1, *each.shape[1:]), fill.get(name, 0), each.dtype)
            for name, each in empty.items()
        }

    def width(self, length: int) -> int:
        return -(-max(length, 1) // self.pad_to_multiple_of) * self.pad_to_multiple_of

    def _padded(self, tokens: _Tokens, lengths: NDArray[Any], bounds: Sequence[tuple[int, int]]) -> list[Batch]:
        """All batches are padded in one array, since a small one costs more in calls to NumPy than in copying."""
        listed = lengths.tolist()
        shapes = [(stop - start, self.width(max(listed[start:stop], default=0))) for start, stop in bounds]
        sizes, widths = np.array(shapes).T
        runs = np.column_stack([lengths, widths.repeat(sizes) - lengths])
        filled = np.tile([True, False], len(lengths)).repeat(runs.ravel())
        arrays = {}
        for name, (values, padding) in tokens.items():
            arrays[name] = np.full(len(filled), padding, np.int64)
            arrays[name][filled] = values[: lengths.sum()]
        arrays["attention_mask"] = filled.astype(np.int64)
        spans = pairwise(accumulate((sizes * widths).tolist(), initial=0))
        return [
            {name: each[start:stop].reshape(shape) for name, each in arrays.items()}
            for (start, stop), shape in zip(spans, shapes, strict=True)
        ]

    def _flat(self, tokens: _Tokens, lengths: NDArray[np.int64]) -> Batch:
        """All sequences in one row. Its padding is one more sequence."""
        total = int(lengths.sum())
        (batch,) = self._padded(tokens, np.array([total] if total else [], np.int64), [(0, min(total, 1))])
        del batch["attention_mask"]  # given one, `transformers` would not look for the boundaries
        if not total:
            bounds = boundaries(lengths)
            return batch | bounds | {name: bounds[name].reshape(batch["input_ids"].shape) for name in BY_TOKEN}
        batch["labels"][0, np.cumsum(lengths) - lengths] = IGNORED
        padding = self.width(total) - total
        return batch | boundaries(np.append(lengths, padding) if padding else lengths)

    def _by_token(self, columns: Mapping[str, pa.Array]) -> _Tokens:
        def flat(name: str) -> NDArray[np.int64]:
            return columns[name].flatten().to_numpy().astype(np.int64)

        tokens = {"input_ids": (flat("input_ids"), self.pad_id)}
        if "token_type_ids" in columns:
            tokens["token_type_ids"] = flat("token_type_ids"), 0
        if not self.has_classes:
            tokens["labels"] = flat("labels" if "labels" in columns else "input_ids"), IGNORED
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

    tensors = {name: torch.from_numpy(each) if isinstance(each, np.ndarray) else each for name, each in batch.items()}
    if "position_ids" not in batch:
        return tensors
    from shardline.training import model_watch

    model_watch.expect(tensors)
    # Given a key-value cache, `transformers` would let attention cross from one packed sequence to the next.
    return tensors | {"use_cache": False}
