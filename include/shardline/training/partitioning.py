"""Which rows make which global batch. Pure functions, none of which knows the number of ranks.

An epoch takes the shards in a seeded order, a window of them at a time, and shuffles each window's rows together.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardline.shuffling import shuffled

Rows = NDArray[Any]
WINDOW_SHARDS = 8
_WINDOW_TOKENS = 32_000_000
BATCHES_SORTED_TOGETHER = 64


class Batching(NamedTuple):
    seed: int
    shuffle: bool
    drop_last: bool
    by_length: bool
    window_shards: int
    rows: int
    """In a global batch, or 0 to go by `tokens`."""
    tokens: int

    @property
    def sorts(self) -> bool:
        return self.by_length or bool(self.tokens)


def windows_of(shard_tokens: Sequence[int], batching: Batching, epoch: int) -> list[Rows]:
    """The shards of each window. Small ones go many to a window."""
    count = len(shard_tokens)
    order = shuffled(count, seed_of(batching, epoch, 0)) if batching.shuffle else np.arange(count)
    return np.array_split(order, window_count(count, sum(shard_tokens), batching))


def window_count(shards: int, tokens: int, batching: Batching) -> int:
    return max(1, min(shards // batching.window_shards, tokens // _WINDOW_TOKENS))


def batch_count(rows: int, batching: Batching) -> int:
    return rows // batching.rows if batching.drop_last else -(-rows // batching.rows)


def order_of(rows: int, batching: Batching, epoch: int, window: int) -> Rows:
    return shuffled(rows, seed_of(batching, epoch, 1 + window)) if batching.shuffle else np.arange(rows)


def batches_of(lengths: Rows, batching: Batching, epoch: int, window: int, multiple: int = 1) -> list[Rows]:
    """A window's global batches, as positions among its rows.

    `lengths` is sequences by rows. Each sequence will be padded on its own, to a `multiple`.
    """
    batches = cut_up(order_of(lengths.shape[1], batching, epoch, window), lengths, batching, multiple)
    if batching.shuffle and batching.sorts:
        return [batches[number] for number in shuffled(len(batches), seed_of(batching, epoch, 1 + window) + 1)]
    return batches


def cut_up(
    order: Rows, lengths: Rows, batching: Batching, multiple: int, together: int = BATCHES_SORTED_TOGETHER
) -> list[Rows]:
    """The batches of rows in this order. If they go by length, so many batches' rows are sorted `together`."""
    if batching.rows and batching.drop_last:  # before sorting, or the longest rows would always be the ones to go
        order = order[: len(order) - len(order) % batching.rows]
    if batching.sorts:
        totals = lengths.sum(0, dtype=lengths.dtype)
        size = batching.rows or max(1, batching.tokens // int(totals.mean()))
        order = order[np.lexsort([totals[order], np.arange(len(order)) // (size * together)])]
    if batching.tokens:
        return _within_budget(order, -(-np.maximum(lengths.take(order, 1), 1) // multiple) * multiple, batching.tokens)
    # Spread evenly, so that no last batch is too small to share among the ranks.
    return np.array_split(order, batch_count(len(order), batching)) if len(order) else []


def _within_budget(order: Rows, widths: Rows, tokens: int) -> list[Rows]:
    """Batches of at most `tokens` once padded. The last two share their rows, so that neither is tiny."""
    (first, *others), totals = widths, widths.sum(0)
    starts, counts = [0], np.arange(1, min(tokens, len(order)) + 1)
    while (start := starts[-1]) < len(order):
        ahead = slice(start, start + tokens // int(totals[start]))
        widest = np.maximum.accumulate(first[ahead])
        for other in others:
            widest += np.maximum.accumulate(other[ahead])
        starts.append(start + max(1, int(np.count_nonzero(widest * counts[: len(widest)] <= tokens))))
    if len(starts) > 2:
        most = tokens // int(widths[:, starts[-3] :].max(1).sum())
        starts[-2] = min(starts[-2], max(len(order) - most, (starts[-3] + len(order)) // 2))
    return np.split(order, starts[1:-1])


def share_of(batch: Rows, rank: int, world: int) -> Rows:
    return batch[len(batch) * rank // world : len(batch) * (rank + 1) // world]


def even_share_of(batch: Rows, rank: int, world: int) -> tuple[Rows, int]:
    """As many rows as every other rank, and how many of them are its own. The rest repeat the batch's last."""
    size = -(-len(batch) // world)
    positions = np.arange(rank * size, (rank + 1) * size)
    return batch.take(positions, mode="clip"), int(np.count_nonzero(positions < len(batch)))


def seed_of(batching: Batching, epoch: int, part: int) -> int:
    return (batching.seed << 44) + (epoch << 24) + (part << 1)
