"""Ids and labels for texts that are trained on in parts.

Each text is tokenized whole, as the model will see it. A token is trained on if any of it lies in a trained part.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import decoders

from shardline.cleaning.joining import concatenated
from shardline.jit import Array, at, kernel, put, scratch
from shardline.spec.shard_schema import IGNORED
from shardline.tokenization.edges import Edges
from shardline.tokenization.encoder import REFERENCE, Encoder, with_rows
from shardline.tokenization.reference import Reference, batches_of

_BYTES_AT_ONCE = 1 << 19


@kernel
def _label_by_size(
    ids: Array,
    rows: Array,
    parts: Array,
    first_part: Array,
    sizes: Array,
    frame: tuple[int, int],
    labels: Array,
    exact: Array,
) -> None:
    """Label byte-level tokens, whose places follow from their sizes. `exact` says in which rows those add up."""
    for row in range(len(exact)):
        part, position, part_end = first_part[row], 0, parts[first_part[row]]
        start, stop = rows[row] + frame[0], rows[row + 1] - frame[1]
        for index in range(rows[row], rows[row + 1]):
            is_trained = index >= stop
            if start <= index < stop:
                end = position + at(sizes, at(ids, index))
                while True:
                    is_trained |= (part - first_part[row]) & 1 == 1 and min(end, part_end) > max(
                        position, part_end - parts[part]
                    )
                    if part_end >= end or part + 1 == first_part[row + 1]:
                        break
                    part += 1
                    part_end += parts[part]
                position = end
            put(labels, index, at(ids, index) if is_trained else IGNORED)
        for later in range(part + 1, first_part[row + 1]):
            part_end += parts[later]
        exact[row] = position == part_end


class Masker:
    def __init__(self, reference: Reference) -> None:
        self._reference = reference

    @cached_property
    def _sizes(self) -> Array | None:
        """Each token's length in bytes, if the tokenizer is byte-level."""
        tokenizer = self._reference.tokenizer
        if not isinstance(tokenizer.decoder, decoders.ByteLevel):
            return None
        sizes = {number: len(token) for token, number in tokenizer.get_vocab(with_added_tokens=False).items()}
        sizes |= {number: len(token.content.encode()) for number, token in tokenizer.get_added_tokens_decoder().items()}
        return np.array([sizes.get(number, 0) for number in range(max(sizes) + 1)], np.int32)

    def encode(self, parts: pa.ListArray, encoder: Encoder) -> pa.Table:
        """Ids and labels.

        Each row of `parts` has untrained and trained text in turn. Special tokens after the text are trained.
        """
        if self._reference.framing.end_token is None:  # a chat template has written the special tokens
            return self._labelled(parts, encoder)
        edges, offsets = Edges.of(self._reference), parts.offsets.to_numpy()
        is_first, is_last = np.zeros((2, len(parts.values)), bool)
        is_first[offsets[:-1]] = is_last[offsets[1:] - 1] = True
        values, started = edges.strip(parts.values, is_first | is_last, is_last)
        labelled = self._labelled(pa.ListArray.from_arrays(offsets, values), encoder)
        return edges.restore(labelled, started[offsets[:-1]])

    def _labelled(self, parts: pa.ListArray, encoder: Encoder) -> pa.Table:
        texts = pa.table({"text": concatenated(parts)})
        if self._sizes is None or not len(parts):
            encoder.rows_by_engine[REFERENCE] += len(parts)
            encoder.spelled.count_in(texts)
            return self._by_offsets(parts)
        ids = encoder.encode(texts)["input_ids"].combine_chunks()
        values, exact = ids.values.to_numpy(), np.empty(len(parts), bool)
        labels, first_part = scratch(len(values), np.int32), parts.offsets.to_numpy().astype(np.int64)
        sizes = pc.binary_length(parts.values).fill_null(0).to_numpy().astype(np.int64)
        _label_by_size(
            values, ids.offsets.to_numpy(), sizes, first_part, self._sizes, self._reference.frame, labels, exact
        )
        table = pa.table({"input_ids": ids, "labels": pa.ListArray.from_arrays(ids.offsets, labels)})
        changed = np.flatnonzero(~exact)  # by the normalizer
        return with_rows(table, changed, self._by_offsets(parts.take(changed))) if len(changed) else table

    def _by_offsets(self, parts: pa.ListArray) -> pa.Table:
        tokenizer, (before, after) = self._reference.tokenizer, self._reference.frame
        texts = concatenated(parts)
        lengths = iter(pa.ListArray.from_arrays(parts.offsets, pc.utf8_length(parts.values)).to_pylist())
        rows: dict[str, list[Array]] = {"input_ids": [], "labels": []}
        for batch in batches_of(pa.table({"text": texts}), _BYTES_AT_ONCE):
            add = self._reference.framing.add_special_tokens
            for encoding in tokenizer.encode_batch(batch["text"].to_pylist(), add_special_tokens=add):
                ids, spans = np.array(encoding.ids, np.int32), np.array(encoding.offsets, np.int64).reshape(-1, 2)
                sizes = next(lengths)
                trained_before = np.append(0, np.cumsum(np.repeat(np.arange(len(sizes)) & 1, sizes)))
                trained = trained_before[spans[:, 1]] > trained_before[spans[:, 0]]
                trained[:before], trained[len(ids) - after :] = False, True
                rows["input_ids"].append(ids)
                rows["labels"].append(np.where(trained, ids, np.int32(IGNORED)))
        return pa.table({name: pa.array(column, pa.list_(pa.int32())) for name, column in rows.items()})


@kernel
def _count_trained(labels: Array, offsets: Array, counts: Array) -> None:
    for row in range(len(counts)):
        count = 0
        for index in range(offsets[row] + 1, offsets[row + 1]):
            count += at(labels, index) != IGNORED
        counts[row] = count


def trained_counts(labels: pa.ListArray) -> Array:
    """How many tokens of each row have a loss. The first has none, since nothing comes before it."""
    counts = np.empty(len(labels), np.int64)
    _count_trained(labels.values.to_numpy(), labels.offsets.to_numpy(), counts)
    return counts
