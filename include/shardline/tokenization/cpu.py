"""Runs the kernels on the CPU, in the thread that calls."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from shardline.jit import Array, kernel, scratch, text_buffers
from shardline.tokenization.kernels.assembly import Pieces
from shardline.tokenization.kernels.layout import LANES, Tables, Workspace
from shardline.tokenization.kernels.row import SPARE_IDS, encode_text
from shardline.tokenization.kernels.word_cache import WordCache, empty_cache

_LONGEST_WORD = 1 << 22


@kernel
def _encode_texts(
    text: Array,
    u64: Array,
    offsets: Array,
    limit: int,
    tables: Tables,
    cache: WordCache,
    work: Workspace,
    pieces: Pieces,
) -> None:
    size = 0
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        count = encode_text(text, u64, start, stop, True, limit, tables, cache, work, pieces.ids, size)
        pieces.starts[row], pieces.counts[row] = size, count
        size += max(count, 0)


class CpuEngine:
    name = "cpu"
    batch_bytes = 2 << 20

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.caches = [empty_cache()]
        """Those not in use. A kernel writes to its cache, so calls that overlap each take their own."""

    def encode(self, texts: Sequence[pa.Array], limit: int) -> Pieces:
        text, offsets = text_buffers(*texts)
        rows = len(offsets) - 1
        room = min(2 * int(np.diff(offsets).max(initial=0)), _LONGEST_WORD) + 64
        ids = scratch(len(text) + rows * SPARE_IDS, np.int32)
        pieces = Pieces(ids, np.empty(rows, np.int64), np.empty(rows, np.int64), np.arange(rows + 1))
        cells = np.empty(LANES * room, np.int64)
        work = Workspace(cells, cells.view(np.float64), room)
        try:
            cache = self.caches.pop()
        except IndexError:
            cache = empty_cache()
        _encode_texts(text, text.view(np.int64), offsets, limit, self.tables, cache, work, pieces)
        self.caches.append(cache)
        return pieces

    def map(
        self, batches: Sequence[pa.Table], limit: int, finish: Callable[[pa.Table, Pieces], pa.Table]
    ) -> Iterable[pa.Table]:
        return (finish(batch, self.encode(chunks_of(batch), limit)) for batch in batches)


def chunks_of(batch: pa.Table) -> list[pa.Array]:
    """A batch's texts: all of its first column, then all of its second."""
    return [chunk for column in batch.columns for chunk in column.chunks]
