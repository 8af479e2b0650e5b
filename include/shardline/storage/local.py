"""A folder as a store."""

import errno
import fcntl
import hashlib
import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, override

from shardline.errors import AccessError, InputError, TransientError
from shardline.storage.base import Data, ObjectInfo, Store

_LOCK = ".lock"
_PERMANENT = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ELOOP}


class LocalStore(Store):
    remote = False

    def __init__(self, root: str) -> None:
        self.root = os.path.abspath(os.path.expanduser(root))

    @override
    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        folder, slash, start = prefix.rpartition("/")
        with self._explained("list", prefix):
            try:
                with os.scandir(self.uri(folder)) as scan:
                    children = [child for child in scan if child.name.startswith(start) and child.name != _LOCK]
            except FileNotFoundError, NotADirectoryError:
                return
            for child in children:
                key = folder + slash + child.name
                if child.is_dir():
                    yield from self.list(key + "/")
                    continue
                try:
                    status = child.stat()
                except FileNotFoundError:
                    if not child.is_symlink():  # renamed or deleted since the scan
                        continue
                    status = child.stat(follow_symlinks=False)  # so that reading it fails, by name
                yield ObjectInfo(key, status.st_size, _pin(status))

    @override
    @contextmanager
    def open(self, entry: ObjectInfo) -> Iterator[BinaryIO]:
        with self._explained("read", entry.key):
            self._require_unchanged(entry)
            if not self.exists(entry.key):  # opening a pipe would wait for a writer
                raise InputError(
                    f"{self.uri(entry.key)} is a pipe, socket or device, not a file. "
                    "Save its content as a file, or leave it out with source.exclude."
                )
            file = open(self.uri(entry.key), "rb")  # noqa: SIM115
        try:
            with file:
                yield file
        finally:
            self._require_unchanged(entry)

    def _require_unchanged(self, entry: ObjectInfo) -> None:
        with suppress(FileNotFoundError):
            if _pin(os.stat(self.uri(entry.key))) == entry.pin:
                return
        raise self.changed(entry.key)

    @override
    def read_tagged(self, key: str) -> tuple[bytes, str] | None:
        with self._explained("read", key), suppress(FileNotFoundError):
            data = Path(self.uri(key)).read_bytes()
            return data, hashlib.sha256(data).hexdigest()
        return None

    @override
    def read_large(self, key: str) -> Data | None:
        import pyarrow as pa

        with self._explained("read", key), suppress(FileNotFoundError), pa.memory_map(self.uri(key)) as file:
            return file.read_buffer()
        return None

    @override
    def exists(self, key: str) -> bool:
        return os.path.isfile(self.uri(key))

    @override
    def write(self, key: str, *parts: Data, durable: bool = True) -> None:
        path = Path(self.uri(key))
        draft = path.with_name(f".{secrets.token_hex(8)}.draft")
        with self._explained("write", key):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with open(draft, "wb") as file:
                    file.writelines(parts)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                        # So that shards do not push what the next stage reads out of memory.
                        if sys.platform == "linux" and key.startswith("shards/"):
                            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    @override
    def swap(self, key: str, data: bytes, tag: str | None) -> bool:
        with self._explained("write", key):
            os.makedirs(self.root, exist_ok=True)
            with open(self.uri(_LOCK), "a", encoding="utf-8") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                found = self.read_tagged(key)
                if (found and found[1]) != tag:
                    return False
                self.write(key, data)
                return True

    @override
    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            path = Path(self.uri(key))
            with self._explained("delete", key):
                path.unlink(missing_ok=True)
            # Folders at the top two levels are shared, and someone may be about to write to one.
            if key.startswith("versions/") or key.count("/") > 2:
                with suppress(OSError):
                    path.parent.rmdir()

    @contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"Cannot {verb} {self.uri(key)}: {error.strerror or error}."
            if error.errno in _PERMANENT:
                raise AccessError(f"{problem} Check the path and its permissions.") from error
            fix = "Free some space and run again." if error.errno == errno.ENOSPC else "Run again."
            raise TransientError(f"{problem} {fix}") from error


def _pin(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"
