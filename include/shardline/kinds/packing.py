"""From one row an example to rows of at most `max_length` tokens."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.jit import Array, kernel, step
from shardline.shuffling import shuffled
from shardline.spec.shard_schema import IGNORED
from shardline.storage.arrow_files import whole

_TOKEN_COLUMNS = ("input_ids", "labels")


@step
def _longest_left(shorter: Array, left: Array, length: int) -> int:
    """The greatest length up to this one of which examples are left, or 0. `shorter` skips those that are used up."""
    while length and not left[length]:
        following = shorter[length]
        shorter[length] = following if left[following] else shorter[following]
        length = following
    return length


@step
def _best_fit(shorter: Array, left: Array, room: int, shortest: int) -> int:
    """The longest example that fits; unless it would leave a useless gap, and two others fill the room exactly."""
    longest = first = _longest_left(shorter, left, room)
    while 0 < room - longest < shortest and 2 * first >= room:
        if left[room - first] > (2 * first == room):
            return first
        first = _longest_left(shorter, left, first - 1)
    return longest


@kernel
def _fill_bins(by_length: Array, left: Array, next_of: Array, shorter: Array, bin_of: Array) -> int:
    capacity = len(left) - 1
    bins, room, shortest = 0, 0, 1
    for _ in range(len(by_length)):
        while not left[shortest]:
            shortest += 1
        if room < shortest:
            bins, room = bins + 1, capacity
        length = _best_fit(shorter, left, room, shortest)
        bin_of[by_length[next_of[length]]] = bins - 1
        next_of[length] += 1
        left[length] -= 1
        room -= length
    return bins


def pack_whole(examples: pa.Table, max_length: int, seed: int) -> pa.Table:
    """Pack examples into rows by best-fit decreasing. No example is split."""
    lengths = pc.list_value_length(examples["input_ids"]).to_numpy().astype(np.int64)
    left, bin_of = np.bincount(lengths, minlength=max_length + 1), np.empty_like(lengths)
    shorter = np.maximum(np.arange(max_length + 1) - 1, 0)
    bins = _fill_bins(np.argsort(lengths, kind="stable"), left, np.cumsum(left) - left, shorter, bin_of)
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
    return _packed(documents, _no_lone_token(np.append(np.arange(0, total, max_length), total), max_length))


def continued(documents: pa.Table, max_length: int) -> pa.Table:
    """Each document from the start of a row, and on in further rows if it is long."""
    bounds = _bounds(documents)
    pieces = -(-np.diff(bounds) // max_length)
    owner = np.repeat(np.arange(len(documents)), pieces)
    starts = bounds[owner] + (np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]) * max_length
    cuts = _no_lone_token(np.append(starts, bounds[-1]), max_length)
    cuts[np.cumsum(pieces) - pieces] = bounds[:-1]  # but not from another document
    ids = regrouped(documents["input_ids"], cuts)
    return pa.table(
        {name: ids if name == "input_ids" else documents[name].take(owner) for name in documents.column_names}
    )


def _no_lone_token(bounds: Array, max_length: int) -> Array:
    """Move bounds so that no row has one token, and so nothing to predict."""
    sizes = np.diff(bounds)
    bounds[1:-1] -= (sizes[1:] == 1) & (sizes[:-1] == max_length) & (max_length > 2)
    return bounds


def _packed(examples: pa.Table, row_bounds: Array) -> pa.Table:
    """Cut the examples' tokens into rows. Other columns get a list of values, one for each sequence of a row."""
    bounds = _bounds(examples)
    cuts = np.sort(np.append(bounds, row_bounds), kind="stable")  # `union1d` would hash them all
    cuts = cuts[np.diff(cuts, prepend=-1) > 0]
    first_sequence = pa.array(np.searchsorted(cuts, row_bounds), pa.int32())
    owner = np.searchsorted(bounds, cuts[:-1], side="right") - 1
    columns = {name: regrouped(examples[name], row_bounds) for name in examples.column_names if name in _TOKEN_COLUMNS}
    columns["seq_lengths"] = pa.ListArray.from_arrays(first_sequence, np.diff(cuts).astype(np.int32))
    for name in examples.column_names:
        if name not in _TOKEN_COLUMNS:
            columns[name] = pa.ListArray.from_arrays(first_sequence, examples[name].take(owner).combine_chunks())
    return pa.table(columns)


def _bounds(examples: pa.Table) -> Array:
    return np.append(0, np.cumsum(pc.list_value_length(examples["input_ids"]).to_numpy(), dtype=np.int64))


def regrouped(tokens: pa.ChunkedArray, bounds: Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), whole(tokens).flatten())
