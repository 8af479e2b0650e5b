"""Labels from the tokens' spellings, or from the library's offsets in the rows where those prove nothing.

Each text is tokenized whole, as the model will see it. A token is trained on if any of it lies in a trained part.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.cleaning.joining import concatenated
from shardline.jit import Array, at, kernel, scratch, text_buffers
from shardline.kinds.masking.families import Family, family_of
from shardline.kinds.masking.tracing import Parts, label_tokens
from shardline.spec.shard_schema import IGNORED
from shardline.tokenization.edges import Edges
from shardline.tokenization.encoder import REFERENCE, Encoder, with_rows
from shardline.tokenization.reference import Reference, batches_of

_BYTES_AT_ONCE = 1 << 19


class Masker:
    def __init__(self, reference: Reference) -> None:
        self._reference = reference

    @cached_property
    def _family(self) -> Family | None:
        return family_of(self._reference.tokenizer)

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
        if self._family is None or not len(parts):
            encoder.rows_by_engine[REFERENCE] += len(parts)
            encoder.spelled.count_in(texts)
            return self._by_offsets(parts)
        earlier = encoder.rows_by_engine.copy()
        ids = encoder.encode(texts)["input_ids"].combine_chunks()
        labels, proved = _traced(ids, parts, self._family, self._reference.frame)
        table = pa.table({"input_ids": ids, "labels": labels})
        if not len(doubtful := np.flatnonzero(~proved)):
            return table
        # The rows that a kernel refused are counted already, and are mostly among these.
        counted = encoder.rows_by_engine - earlier
        moved = max(0, len(doubtful) - counted.pop(REFERENCE, 0))
        for engine in counted:
            encoder.rows_by_engine.update({engine: -moved, REFERENCE: moved})
        return with_rows(table, doubtful, self._by_offsets(parts.take(doubtful)))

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


def _traced(ids: pa.ListArray, parts: pa.ListArray, family: Family, frame: tuple[int, int]) -> tuple[pa.Array, Array]:
    """The labels, and the rows in which they are proved."""
    first = parts.offsets.to_numpy().astype(np.int64)
    text, bounds = text_buffers(parts.values[first[0] : first[-1]])
    first, proved = first - first[0], np.ones(len(parts), bool)
    if family.normalizer:
        text, bounds, is_sure = family.normalizer.respelled(text, bounds)
        proved[np.searchsorted(first, np.flatnonzero(~is_sure), "right") - 1] = False
    values, rows = ids.values.to_numpy(), ids.offsets.to_numpy()
    labels = scratch(len(values), np.int32)
    label_tokens(values, rows, frame, Parts(text, text.view(np.int64), bounds, first), family.spellings, labels, proved)
    return pa.ListArray.from_arrays(ids.offsets, labels), proved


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
