"""Runs the kernels on every visible GPU. No other module imports CUDA.

Batches wait in one queue. Each GPU's worker has several lanes, each a thread with a stream and pinned buffers of its
own, so that one lane's copies overlap another's compute.
"""

import itertools
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numba import cuda

# By name, since the simulator swaps this module's `cuda` for its own while a kernel runs.
from numba.cuda import device_array, pinned_array, select_device, stream, synchronize, to_device

from shardline.errors import TransientError
from shardline.jit import PADDING, Array, text_buffers
from shardline.tokenization.cpu import CpuEngine, chunks_of
from shardline.tokenization.kernels.assembly import Pieces
from shardline.tokenization.kernels.cutting import PIECE_BYTES, cut_texts
from shardline.tokenization.kernels.layout import LANES, Tables, Workspace
from shardline.tokenization.kernels.row import SPARE_IDS, encode_text
from shardline.tokenization.kernels.word_cache import WordCache
from shardline.tokenization.reference import batches_of, row_bytes

STREAMS_PER_GPU = 8
_THREADS_PER_BLOCK = 64
_LEARNING_BYTES = 4 << 20

vars(np).setdefault("row_stack", np.vstack)  # NumPy 2.5 dropped this alias, and numba-cuda 0.30 looks it up to compile


def visible_gpus() -> int:
    return len(cuda.gpus.lst) if cuda.is_available() else 0


def is_out_of_memory(error: Exception) -> bool:
    """By the name of CUDA's error. Launches and contexts fail through `cuda.core`, whose exceptions have no code."""
    return "CUDA_ERROR_OUT_OF_MEMORY" in str(error)


def encode_pieces(
    text: Array,
    u64: Array,
    index: Array,
    count: int,
    limit: int,
    tables: Tables,
    cache: WordCache,
    cells: Array,
    scores: Array,
    sparse: Array,
    dense: Array,
) -> None:
    """A thread a piece. `index` holds the total of ids, the pieces' bounds, and room for their starts and counts.

    On the way in, a piece's start says whether it opens its text.
    """
    piece = cuda.grid(1)
    if piece >= count:
        return
    start, stop = index[1 + piece], index[2 + piece]
    first = start + piece * SPARE_IDS
    work = Workspace(cells[first * LANES :], scores[first * LANES :], stop - start + SPARE_IDS)
    size = encode_text(text, u64, start, stop, index[2 + count + piece] == 1, limit, tables, cache, work, sparse, first)
    place = cuda.atomic.add(index, 0, max(size, 0))
    for offset in range(size):
        dense[place + offset] = sparse[first + offset]
    index[2 + count + piece], index[2 + 2 * count + piece] = place, size


_kernel = cuda.jit(encode_pieces)
_launching = threading.Lock()  # the first launch compiles, and the simulator runs one kernel at a time


class _Stream:
    """One lane's stream and buffers, which grow to fit the largest batch so far."""

    def __init__(self, tables: Tables, on_device: tuple[Tables, WordCache]) -> None:
        self._tables, self._on_device = tables, on_device
        self._stream = stream()
        self._buffers: dict[tuple[str, bool], Any] = {}

    def _buffer(self, name: str, count: int, dtype: type[np.generic], pinned: bool = False) -> Any:
        if len(self._buffers.get((name, pinned), ())) < count:
            self._buffers.pop((name, pinned), None)
            allocate = pinned_array if pinned else device_array
            self._buffers[name, pinned] = allocate((count + count // 8 + 8) & ~7, dtype)
        return self._buffers[name, pinned]

    def release(self) -> None:
        self._stream.synchronize()
        self._buffers.clear()

    def encode(self, batch: pa.Table, limit: int) -> Pieces:
        size = int(row_bytes(batch).sum())
        u64 = self._buffer("text", (size + PADDING) // 8, np.int64, pinned=True)[: (size + PADDING) // 8]
        text, offsets = text_buffers(*chunks_of(batch), into=u64.view(np.uint8))
        index = self._buffer("index", 3 * (len(offsets) + size // PIECE_BYTES), np.int64, pinned=True)
        first = np.empty(len(offsets), np.int64)
        # A thread stops at the limit anyway, so only rows that may be long are worth cutting.
        piece_bytes = PIECE_BYTES if limit > PIECE_BYTES and self._tables.can_cut else size + 1
        count = cut_texts(text, offsets, piece_bytes, self._tables, index[1:], first)
        index = index[: 2 + 3 * count]
        index[0] = index[2 + count :] = 0
        index[2 + count + first[:-1]] = 1

        places = size + count * SPARE_IDS
        device_u64 = self._buffer("text", len(u64), np.int64)[: len(u64)]
        device_index = self._buffer("index", len(index), np.int64)[: len(index)]
        cells = self._buffer("cells", places * LANES, np.int64)
        sparse, dense = self._buffer("sparse", places, np.int32), self._buffer("dense", places, np.int32)
        device_u64.copy_to_device(u64, stream=self._stream)
        device_index.copy_to_device(index, stream=self._stream)
        with _launching, warnings.catch_warnings(action="ignore"):  # of a small batch that leaves the GPU idle
            _kernel[-(-count // _THREADS_PER_BLOCK), _THREADS_PER_BLOCK, self._stream](
                device_u64.view(np.uint8),
                device_u64,
                device_index,
                count,
                limit,
                *self._on_device,
                cells,
                cells.view(np.float64),
                sparse,
                dense,
            )
        device_index.copy_to_host(index, stream=self._stream)
        self._stream.synchronize()
        total = max(int(index[0]), 1)
        ids = self._buffer("ids", total, np.int32, pinned=True)[:total]
        dense[:total].copy_to_host(ids, stream=self._stream)
        self._stream.synchronize()
        starts, counts = np.asarray(index[2 + count :]).reshape(2, count)
        return Pieces(np.asarray(ids), starts, counts, first)


class GpuEngine:
    name = "cuda"

    def __init__(self, tables: Tables) -> None:
        self.batch_bytes = 32 << 20
        self._learner = CpuEngine(tables)
        self._gpus = visible_gpus()
        self._on_device: dict[int, tuple[Tables, WordCache]] = {}
        self._starting = threading.Lock()
        self._numbers = itertools.count()
        self._local = threading.local()
        self._queue = ThreadPoolExecutor(self._gpus * STREAMS_PER_GPU, "gpu")

    def map(
        self, batches: Sequence[pa.Table], limit: int, finish: Callable[[pa.Table, Pieces], pa.Table]
    ) -> Iterable[pa.Table]:
        return self._queue.map(lambda batch: self._run(batch, limit, finish), batches)

    def _run(self, batch: pa.Table, limit: int, finish: Callable[[pa.Table, Pieces], pa.Table]) -> pa.Table:
        try:
            return finish(batch, self._own_stream(batch).encode(batch, limit))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1 or not hasattr(self._local, "stream"):
                raise TransientError("The GPU has no free memory. Free some, or set the device to cpu.") from error
        self._local.stream.release()
        self.batch_bytes = max(1, min(self.batch_bytes, int(row_bytes(batch).sum()) // 2))
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return pa.concat_tables(self._run(half, limit, finish) for half in halves)

    def _own_stream(self, batch: pa.Table) -> _Stream:
        if not hasattr(self._local, "stream"):
            with self._starting:
                gpu = next(self._numbers) % self._gpus
                select_device(gpu)
                if not self._on_device:
                    self._learner.encode(chunks_of(batches_of(batch, _LEARNING_BYTES)[0]), _LEARNING_BYTES)
                if gpu not in self._on_device:
                    self._on_device[gpu] = self._upload()
                self._local.stream = _Stream(self._learner.tables, self._on_device[gpu])
        return self._local.stream

    def _upload(self) -> tuple[Tables, WordCache]:
        fields: list[Any] = [to_device(each) if isinstance(each, np.ndarray) else each for each in self._learner.tables]
        tables = type(self._learner.tables)(*fields)
        # Threads would race to fill the cache, so they only read what the CPU has learnt.
        learnt = self._learner.caches[0]
        cache = WordCache(to_device(learnt.keys), to_device(learnt.ids), False, to_device(learnt.runs))
        synchronize()
        return tables, cache
