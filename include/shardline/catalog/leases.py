"""Keeps `gc` and builds apart.

Each side writes its lease before it looks for the other's, so at least one of them sees the other. Leases expire, so a
killed process holds nothing up for long.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from logging import getLogger
from typing import Literal

from shardline.catalog.clock import CLOCK_SKEW
from shardline.errors import ShardlineError
from shardline.frozen import Frozen
from shardline.storage import Store, json_files

Holder = Literal["build", "gc"]
TERMS: dict[Holder, timedelta] = {"build": timedelta(hours=1), "gc": timedelta(minutes=15)}
_RENEW_SECONDS = 120
_POLL_SECONDS = 2


class _Term(Frozen):
    expires: datetime


class Lease:
    def __init__(self, store: Store, holder: Holder, name: str) -> None:
        self._store, self._holder = store, holder
        self.key = f"leases/{holder}-{name}.json"
        self._expires = datetime.now(UTC)
        self._lapsed = False

    @property
    def unbroken(self) -> bool:
        """Whether it has been in force ever since it was taken."""
        return not self._lapsed and datetime.now(UTC) < self._expires - CLOCK_SKEW

    @contextmanager
    def held(self, release: bool = True) -> Iterator[Lease]:
        """Take the lease and keep it renewed. A build first waits for any `gc` to finish."""
        self._renew()
        self._lapsed, done = False, threading.Event()
        renewing = threading.Thread(target=self._keep_renewing, args=[done], daemon=True)
        renewing.start()
        try:
            while self._holder == "build" and (others := live_leases(self._store, "gc")):
                getLogger("shardline").info(f"waiting for gc, whose lease lasts until {max(others.values()):%H:%M} UTC")
                time.sleep(_POLL_SECONDS)
            yield self
        finally:
            done.set()
            renewing.join()
            if release:
                self.release()

    def release(self) -> None:
        with suppress(ShardlineError):  # it will expire
            self._store.delete([self.key])

    def has_rivals(self) -> bool:
        return any(entry.key != self.key for entry in self._store.list(f"leases/{self._holder}-"))

    def _renew(self) -> None:
        expires = datetime.now(UTC) + TERMS[self._holder]
        self._store.write(self.key, _Term(expires=expires).to_bytes())
        self._lapsed, self._expires = not self.unbroken, expires

    def _keep_renewing(self, done: threading.Event) -> None:
        while not done.wait(_RENEW_SECONDS):
            with suppress(ShardlineError):
                self._renew()


def live_leases(store: Store, holder: Holder) -> dict[str, datetime]:
    terms = {entry.key: json_files.read(store, entry.key, _Term) for entry in store.list(f"leases/{holder}-")}
    return {key: term.expires for key, term in terms.items() if term and term.expires > datetime.now(UTC)}
