"""Worker processes, which share out a stage's work. Their threads mostly wait for storage."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import connection
from typing import Any

from shardline.errors import TransientError

_work: Callable[[Any], Any]


def run_all[T, R](work: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[tuple[T, R]]:
    """Each item with its result, as they finish. One worker is this process itself."""
    workers = min(workers, len(items))
    if workers <= 1:
        yield from ((item, work(item)) for item in items)
        return
    # Forked workers start with the libraries and tables already in memory.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(workers, context, _start, (work,)) as pool:
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of Arrow's idle threads
                futures = {pool.submit(_call, item): item for item in items}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenProcessPool as error:
            raise TransientError(
                "A worker process was killed, most likely for lack of memory. Lower tokenizer.num_proc and run again."
            ) from error
        except BaseException:
            pool.kill_workers()  # all that they have finished is stored
            raise


def run_in_threads[T, R](work: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[tuple[T, R]]:
    with ThreadPoolExecutor(workers) as pool:
        yield from zip(items, pool.map(work, items), strict=True)


def _start(work: Callable[[Any], Any]) -> None:
    import pyarrow as pa

    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    pa.set_cpu_count(1)
    gc.freeze()  # or each collection would walk, and so copy, every page that is shared with the parent
    gc.set_threshold(100_000)
    if parent := multiprocessing.parent_process():
        end_with_parent(parent.sentinel)


def end_with_parent(pipe: int) -> None:
    """End this process once a pipe that its parent holds open is closed, however the parent was killed."""

    def watch() -> None:
        connection.wait([pipe])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _call(item: Any) -> Any:
    result = _work(item)
    gc.collect()  # a unit's tables may hang on a reference cycle
    return result
