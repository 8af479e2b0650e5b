"""Shares what a machine's cache holds through the dataset's storage, so that a new worker need not make it again.

A kernel is machine code in a pickle, and the right to write to a bucket must not be the right to run code on workers.
So each entry is signed, with its name, under a secret that only the workers have, and is not parsed until that holds.
"""

import hmac
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from logging import getLogger
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from shardline import machine
from shardline.errors import ShardlineError, SpecError
from shardline.storage import Store

SECRET = "SHARDLINE_CACHE_SECRET"
_SHORTEST_SECRET = 32
_SIGNATURE_BYTES = 32
_SHARED = ("compiled/", "tables/", "tokenizers/")

_log = getLogger("shardline")


def workers_secret() -> bytes | None:
    if not (secret := os.environ.get(SECRET)):
        return None
    if len(secret) < _SHORTEST_SECRET:
        raise SpecError(
            f"{SECRET} has fewer than {_SHORTEST_SECRET} characters, so it could be guessed from what it signs. "
            "Make one with `openssl rand -hex 32`."
        )
    return os.fsencode(secret)


@contextmanager
def sharing_cache(store: Store) -> Iterator[None]:
    """Back the machine's cache with a dataset's storage, if the workers have a secret."""
    secret = workers_secret()
    with machine.backed_by(SharedCache(store, secret) if secret else None):
        yield


class SharedCache:
    """A failure of storage costs only time here. If it lasts, the build's own files will meet it."""

    def __init__(self, store: Store, secret: bytes) -> None:
        self._store, self._secret = store, secret

    def fetch(self, name: str) -> machine.Fill | None:
        if not name.startswith(_SHARED):
            return None
        try:
            data = self._store.read(key := self._key(name))
        except ShardlineError as error:
            _log.warning(f"Making {name} on this machine. {error}")
            return None
        if data is None:
            return None
        signature, archive = data[:_SIGNATURE_BYTES], data[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._sign("content", name, archive)):
            _log.warning(f"{self._store.uri(key)} is damaged, or was not written by a worker. Making it again.")
            return None
        return ZipFile(io.BytesIO(archive)).extractall

    def offer(self, name: str, folder: Path) -> None:
        if not name.startswith(_SHARED):
            return
        with ZipFile(archive := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as packed:
            for path in sorted(folder.rglob("*")):
                packed.write(path, path.relative_to(folder))
        data = archive.getvalue()
        try:
            self._store.write(self._key(name), self._sign("content", name, data), data, durable=False)
        except ShardlineError as error:
            _log.warning(f"Other workers will have to make {name} too. {error}")

    def _key(self, name: str) -> str:
        """By the secret too, so that workers with different ones do not keep replacing each other's entries."""
        return f"cache/machines/{self._sign('key', name).hex()[:32]}"

    def _sign(self, purpose: str, name: str, data: bytes = b"") -> bytes:
        return hmac.digest(self._secret, f"shardline cache\0{purpose}\0{name}\0".encode() + data, "sha256")
