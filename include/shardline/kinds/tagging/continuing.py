"""A long sentence goes on in further rows, each with the tokenizer's special tokens around it.

A word starts where there is a label. So a sentence's first label also tells how many special tokens come before it.
"""

import numpy as np
import pyarrow as pa

from shardline.formats.lists import bounds_of
from shardline.jit import Array, at, kernel, put, scratch
from shardline.spec.shard_schema import IGNORED

_TOKEN_COLUMNS = ("input_ids", "labels")


@kernel
def _cut(labels: Array, starts: Array, stops: Array, room: int, cuts: Array) -> int:
    """Fills in where each row's words start. Only a word that is longer than a row is cut inside."""
    count = 0
    for sentence in range(len(starts)):
        start = cuts[count] = starts[sentence]
        count += 1
        while stops[sentence] - start > room:
            cut = start + room
            while cut > start and labels[cut] == IGNORED:
                cut -= 1
            start = cuts[count] = cut if cut > start else start + room
            count += 1
    return count


def continued_by_word(sentences: pa.Table, max_length: int, specials: int) -> pa.Table:
    """Rows with as many whole words as fit. `specials` is how many special tokens a sentence has."""
    labels = sentences["labels"].combine_chunks()
    if np.diff(bounds := bounds_of(labels)).max() <= max_length:
        return sentences
    (before, after), room = _frame(labels, specials), max_length - specials
    starts, stops = bounds[:-1] + before, bounds[1:] - after
    cuts = np.empty(len(sentences) + 2 * bounds[-1] // room + 1, np.int64)  # any two rows hold more than one could
    cuts = cuts[: _cut(labels.flatten().to_numpy(), starts, stops, room, cuts)]
    owners = np.searchsorted(starts, cuts, side="right") - 1
    ends = np.minimum(np.append(cuts[1:], bounds[-1]), stops[owners])
    firsts = np.column_stack([bounds[owners], cuts, stops[owners]])
    lasts = np.column_stack([starts[owners], ends, bounds[owners + 1]])
    rows = np.cumulative_sum(ends - cuts + specials, include_initial=True)
    return _regrouped(sentences, firsts.ravel(), lasts.ravel(), rows, owners)


def rejoined_by_word(rows: pa.Table, firsts: Array, specials: int) -> pa.Table:
    """The sentences again, given the row at which each starts."""
    labels = rows["labels"].combine_chunks()
    bounds, (before, after) = bounds_of(labels), _frame(labels, specials)
    goes_on = np.ones(len(bounds), bool)
    goes_on[firsts] = goes_on[-1] = False
    starts, stops = bounds[:-1] + before * goes_on[:-1], bounds[1:] - after * goes_on[1:]
    sentences = np.cumulative_sum(stops - starts, include_initial=True)[~goes_on]
    return _regrouped(rows, starts, stops, sentences, firsts)


def _frame(labels: pa.ListArray, specials: int) -> tuple[int, int]:
    before = int(np.argmax(labels[0].values.to_numpy() != IGNORED))
    return before, specials - before


@kernel
def _copy_ranges(tokens: Array, starts: Array, stops: Array, out: Array) -> None:
    size = 0
    for number in range(len(starts)):
        for position in range(starts[number], stops[number]):
            put(out, size, at(tokens, position))
            size += 1


def _regrouped(table: pa.Table, starts: Array, stops: Array, bounds: Array, owners: Array) -> pa.Table:
    """Some ranges of the tokens, end to end, in rows with these bounds."""

    def column(name: str) -> pa.Array:
        if name not in _TOKEN_COLUMNS:
            return table[name].take(owners)
        tokens = scratch(bounds[-1], np.int32)
        _copy_ranges(table[name].combine_chunks().flatten().to_numpy(), starts, stops, tokens)
        return pa.ListArray.from_arrays(bounds.astype(np.int32), tokens)

    return pa.table({name: column(name) for name in table.column_names})
