"""Streams over byte ranges: of a remote file that is read, and of the buffers that are sent as one."""

import io
import os
from bisect import bisect_right
from collections.abc import Buffer, Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, override

from shardline.threads import ahead

BLOCK_BYTES = 8 << 20
_BLOCKS_AHEAD = 3


class RangeReader(io.RawIOBase):
    """Each read is a request of its own, until a block has been read in order. Then blocks are fetched ahead."""

    def __init__(self, fetch: Callable[[int, int], Buffer], size: int) -> None:
        self._fetch, self._size = fetch, size
        self._position = self._in_order = 0
        self._blocks: Iterator[Buffer] | None = None
        self._block = memoryview(b"")

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) != self._position:
            self._position, self._in_order, self._blocks, self._block = position, 0, None, memoryview(b"")
        return position

    @override
    def read(self, size: int = -1) -> bytes:
        return b"".join(self._parts(self._size if size < 0 else size))

    @override
    def readinto(self, target: Any) -> int:
        filled = 0
        for part in self._parts(len(target)):
            memoryview(target)[filled : filled + len(part)] = part
            filled += len(part)
        return filled

    def _parts(self, count: int) -> Iterator[memoryview]:
        stop = min(self._position + count, self._size)
        while self._position < stop:
            block = self._block or memoryview(self._next_block(stop)).cast("B")
            part, self._block = block[: stop - self._position], block[stop - self._position :]
            self._position, self._in_order = self._position + len(part), self._in_order + len(part)
            yield part

    def _next_block(self, stop: int) -> Buffer:
        fetch, size = self._fetch, self._size
        if self._in_order < BLOCK_BYTES:
            return fetch(self._position, stop)
        if self._blocks is None:
            starts = range(self._position, size, BLOCK_BYTES)
            self._blocks = ahead(lambda start: fetch(start, min(start + BLOCK_BYTES, size)), starts, _BLOCKS_AHEAD)
        return next(self._blocks)


class PartsReader:
    """A range of some buffers, end to end, as the body of a request. Reading it copies nothing."""

    def __init__(self, parts: Sequence[Buffer], start: int, stop: int) -> None:
        self._parts = [memoryview(part).cast("B") for part in parts]
        self._starts = list(accumulate(map(len, self._parts), initial=-start))
        self._position, self._size = 0, min(stop - start, self._starts[-1])

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> Buffer:
        if size < 0:
            return b"".join(iter(lambda: self.read(self._size), b""))
        if self._position >= self._size:
            return b""
        number = bisect_right(self._starts, self._position) - 1
        found = self._parts[number][self._position - self._starts[number] :][: min(size, self._size - self._position)]
        self._position += len(found)
        return found
