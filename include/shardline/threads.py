"""Working ahead of a consumer, by a bounded amount."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def ahead[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Results in order. After the first, `threads` more are in the making while each is used."""
    if not threads:
        yield from map(work, items)
        return
    pool, finished = ThreadPoolExecutor(threads), False
    try:
        yield from pool.map(work, items, buffersize=threads)
        finished = True
    finally:
        if not sys.is_finalizing():  # an iterator left open is closed after the modules that this needs
            pool.shutdown(wait=finished, cancel_futures=True)
