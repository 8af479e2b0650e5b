"""Reads from storage with a deadline, so that a store that does not answer holds up no page."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any

from shardline.errors import ShardlineError

_under_way: dict[Hashable, Future[Any]] = {}
"""Shared, so that reloading a page does not pile up threads behind a silent store."""


class Unreadable(Exception):
    pass


def begin[T](seconds: float, read: Callable[..., T], *arguments: Hashable) -> Callable[[], T]:
    """Starts `read`, and returns a function that waits for its result."""
    key, deadline = (read, arguments), time.monotonic() + seconds
    future: Future[T] = _under_way.setdefault(key, fresh := Future[T]())

    def run() -> None:
        try:
            future.set_result(read(*arguments))
        except Exception as error:
            future.set_exception(error)
        finally:
            del _under_way[key]

    def result() -> T:
        try:
            return future.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            raise Unreadable(f"Its storage did not answer within {seconds:g} seconds. Check the network.") from None
        except ShardlineError as error:
            raise Unreadable(str(error)) from None
        except Exception:
            logging.getLogger("shardline").exception("A dataset cannot be read")
            raise Unreadable("It cannot be read. The API server's log has the cause.") from None

    if future is fresh:
        threading.Thread(target=run, daemon=True).start()
    return result
