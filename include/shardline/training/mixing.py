"""Which rows of a mix's sources make an epoch, and in what order. Pure functions, as in `partitioning`.

Each source goes through its shards as often as its share asks, the last time taking only a part of each. Every window
has the same fraction of each source's way, and deals their rows out evenly.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shardline.shuffling import seeded, shuffled
from shardline.training.partitioning import BATCHES_SORTED_TOGETHER, Batching, Rows, cut_up, seed_of, window_count

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_SORTED_TOGETHER = BATCHES_SORTED_TOGETHER, 32, 16, 8, 4, 2, 1
_STRETCH, _MOST_DRIFT = 100, 0.045
"""Shares hold within 0.05 over so many batches. The rest is for a window's own shares being a little off."""
_WORTH_PADDING = 0.002


class Blend(NamedTuple):
    """Of a window's rows."""

    sources: Rows
    sizes: Rows
    order: Rows


class ShardFacts(NamedTuple):
    source: str
    rows: int
    tokens: int
    size: int
    """What shares are of: its tokens, or its rows."""


class Piece(NamedTuple):
    """Of `taken` rows that are drawn from a shard, those from `start` to `stop`."""

    shard: int
    taken: int
    start: int
    stop: int
    seed: int


def windows_of(
    shards: Sequence[ShardFacts], repeats: Mapping[str, float], batching: Batching, epoch: int
) -> list[list[Piece]]:
    ways = [_way(shards, name, times, batching, epoch) for name, times in repeats.items() if times]
    tokens = sum(shard.tokens * repeats[shard.source] for shard in shards)
    count = window_count(sum(map(len, ways)), int(tokens), batching)
    windows: list[list[Piece]] = [[] for _ in range(count)]
    for way in filter(None, ways):
        sizes = np.array([piece.taken * shards[piece.shard].size / shards[piece.shard].rows for piece in way])
        ends = np.cumsum(sizes) * count / sizes.sum()
        for piece, start, end in zip(way, np.append(0, ends[:-1]), ends, strict=True):
            first, last = min(int(start), count - 1), min(int(end), count - 1)
            inner = [round((edge - start) / (end - start) * piece.taken) for edge in range(first + 1, last + 1)]
            for window, (begin, stop) in enumerate(pairwise([0, *inner, piece.taken]), first):
                if stop > begin:
                    windows[window].append(piece._replace(start=begin, stop=stop))
    return windows


def _way(shards: Sequence[ShardFacts], source: str, repeats: float, batching: Batching, epoch: int) -> list[Piece]:
    own, pieces = np.array([number for number, shard in enumerate(shards) if shard.source == source]), []
    whole, part = divmod(repeats, 1)
    taken, owed = {}, 0.0
    for number in own.tolist():  # what rounding leaves over goes on to the next shard
        rows, size = shards[number].rows, shards[number].size
        taken[number] = min(max(round((owed + part * size) * rows / size), 0), rows)
        owed += part * size - taken[number] * size / rows
    for turn in range(int(whole) + 1):
        seed = int(seeded(np.array([turn]), seed_of(batching, epoch, 0))[0] >> np.uint64(2))
        for number in (own[shuffled(len(own), seed)] if batching.shuffle else own).tolist():
            if count := shards[number].rows if turn < whole else taken[number]:
                pieces.append(Piece(number, count, 0, count, seed + number))
    return pieces


def rows_of(piece: Piece, strata: Rows, shuffle: bool) -> Rows:
    """A piece's rows, given the length or the label of each row of its shard.

    A part is drawn at even steps from the rows in order of those, so that it has its share of the tokens or classes.
    """
    rows = np.arange(len(strata))
    if piece.taken < len(strata):
        mixed = shuffled(len(strata), piece.seed)
        in_order, offset = mixed[np.argsort(strata[mixed], kind="stable")], mixed[0]
        rows = np.sort(in_order[(np.arange(piece.taken) * len(strata) + offset) // piece.taken])
    return (rows[shuffled(len(rows), piece.seed + 1)] if shuffle else rows)[piece.start : piece.stop]


def interleaved(sources: Rows, sizes: Rows, order: Rows) -> Rows:
    """`order`, rearranged so that every stretch of it has each source's share. A source's own rows keep their order."""
    progress = np.empty(len(order))
    for source in np.unique(sources):
        own = np.flatnonzero(sources[order] == source)
        done = np.cumsum(sizes[order[own]], dtype=np.int64)
        progress[own] = (done - sizes[order[own]] / 2) / done[-1]
    return order[np.argsort(progress, kind="stable")]


def batches_of(blend: Blend, lengths: Rows, batching: Batching, multiple: int) -> list[Rows]:
    """A window's global batches.

    Sorting by length gathers a source's long rows in a few batches, each of which may outweigh dozens of others. So
    ever fewer rows are sorted together, at the cost of padding, until the shares hold or come as near as they can.
    """
    if not batching.sorts:
        return cut_up(blend.order, lengths, batching, multiple)
    best, least = [], np.inf
    for together in _SORTED_TOGETHER:
        if not (batches := cut_up(blend.order, lengths, batching, multiple, together)):
            break
        sizes = _sizes_by_source(batches, blend)
        for order in _orders(sizes):
            if (drift := _drift(sizes[order])) < least - _WORTH_PADDING or drift <= _MOST_DRIFT:
                best, least = [batches[number] for number in order], drift
            if least <= _MOST_DRIFT:
                return best
    return best


def _sizes_by_source(batches: list[Rows], blend: Blend) -> Rows:
    sizes, rows = np.zeros((len(batches), blend.sources.max() + 1), np.int64), np.concat(batches)
    numbers = np.repeat(np.arange(len(batches)), list(map(len, batches)))
    np.add.at(sizes, (numbers, blend.sources[rows]), blend.sizes[rows])
    return sizes


def _orders(sizes: Rows) -> Iterator[Rows]:
    """Ways to deal out sorted batches: by the source that each is mostly of, or else as they were cut."""
    numbers = np.arange(len(sizes))
    yield interleaved(sizes.argmax(1), sizes.sum(1), np.argsort(numbers * _GOLDEN_RATIO % 1))
    yield numbers


def _drift(sizes: Rows) -> float:
    """The most that a source's share is off over any stretch, if each of two windows that meet may add half of it."""
    done = np.cumsum(sizes.take(np.arange(len(sizes) + _STRETCH), 0, mode="wrap"), 0)
    stretches = done[_STRETCH:] - done[:-_STRETCH]
    shares, weights = sizes.sum(0) / sizes.sum(), stretches.sum(1, keepdims=True)
    ends = np.concat([np.cumsum(each[:_STRETCH], 0) for each in (sizes, sizes[::-1])])
    at_ends = np.abs(ends - shares * ends.sum(1, keepdims=True)).max() / weights.min()
    return float(max(np.abs(stretches / weights - shares).max(), 2 * at_ends))
