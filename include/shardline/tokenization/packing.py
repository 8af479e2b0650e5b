"""From one row an example to rows of at most `max_length` tokens."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.jit import Array, kernel
from shardline.selection.splits import shuffled
from shardline.tokenization.masking import IGNORED

_TOKEN_COLUMNS = ("input_ids", "labels")
_NONE = -1
_BLOCK = 64


@kernel
def _best_fit(lengths: Array, order: Array, top: Array, below: Array, in_block: Array, bin_of: Array) -> int:
    """Put each example in the fullest bin that takes it. Bins with equal room form a stack, by `top` and `below`."""
    bins, capacity = 0, len(top) - 1
    for example in order:
        room = lengths[example]
        while room < capacity and top[room] == _NONE:
            room = room + 1 if in_block[room // _BLOCK] else min((room // _BLOCK + 1) * _BLOCK, capacity)
        if room == capacity:
            chosen, bins = bins, bins + 1
        else:
            chosen, top[room] = top[room], below[top[room]]
            in_block[room // _BLOCK] -= 1
        bin_of[example], room = chosen, room - lengths[example]
        below[chosen], top[room] = top[room], chosen
        in_block[room // _BLOCK] += 1
    return bins


def pack_whole(examples: pa.Table, max_length: int, seed: int) -> pa.Table:
    """Best-fit decreasing. No example is split."""
    lengths = pc.list_value_length(examples["input_ids"]).to_numpy().astype(np.int64)
    bin_of, below = np.empty_like(lengths), np.empty_like(lengths)
    top, in_block = np.full(max_length + 1, _NONE), np.zeros(max_length // _BLOCK + 1, np.int64)
    bins = _best_fit(lengths, np.argsort(-lengths, kind="stable"), top, below, in_block, bin_of)
    row_of = shuffled(bins, seed)[bin_of]  # bins were opened longest first
    order = np.argsort(row_of, kind="stable")
    starts = np.append(0, np.cumsum(lengths[order]))
    packed = _packed(examples.take(order), starts[np.append(0, np.cumsum(np.bincount(row_of)))])
    # An example's first token would be predicted from the end of the one before.
    labels = packed["labels"].chunk(0)
    values = labels.values.to_numpy().copy()
    values[starts[:-1]] = IGNORED
    return packed.set_column(1, "labels", pa.ListArray.from_arrays(labels.offsets, values))


def pack_end_to_end(documents: pa.Table, max_length: int) -> pa.Table:
    total = pc.sum(pc.list_value_length(documents["input_ids"])).as_py()
    return _packed(documents, np.append(np.arange(0, total, max_length), total))


def continued(documents: pa.Table, max_length: int) -> pa.Table:
    """Each document from the start of a row, and on in further rows if it is long."""
    bounds = _bounds(documents)
    pieces = -(-np.diff(bounds) // max_length)
    owner = np.repeat(np.arange(len(documents)), pieces)
    starts = bounds[owner] + (np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]) * max_length
    ids = _regrouped(documents["input_ids"], np.append(starts, bounds[-1]))
    return pa.table(
        {name: ids if name == "input_ids" else documents[name].take(owner) for name in documents.column_names}
    )


def _packed(examples: pa.Table, row_bounds: Array) -> pa.Table:
    """Cut the examples' tokens into rows. Other columns get a list of values, one for each sequence of a row."""
    bounds = _bounds(examples)
    cuts = np.union1d(bounds, row_bounds)
    first_sequence = pa.array(np.searchsorted(cuts, row_bounds), pa.int32())
    owner = np.searchsorted(bounds, cuts[:-1], side="right") - 1
    columns = {name: _regrouped(examples[name], row_bounds) for name in examples.column_names if name in _TOKEN_COLUMNS}
    columns["seq_lengths"] = pa.ListArray.from_arrays(first_sequence, np.diff(cuts).astype(np.int32))
    for name in examples.column_names:
        if name not in _TOKEN_COLUMNS:
            columns[name] = pa.ListArray.from_arrays(first_sequence, examples[name].take(owner).combine_chunks())
    return pa.table(columns)


def _bounds(examples: pa.Table) -> Array:
    return np.append(0, np.cumsum(pc.list_value_length(examples["input_ids"]).to_numpy(), dtype=np.int64))


def _regrouped(tokens: pa.ChunkedArray, bounds: Array) -> pa.ListArray:
    whole = tokens.chunk(0) if tokens.num_chunks == 1 else tokens.combine_chunks()
    return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), whole.flatten())
