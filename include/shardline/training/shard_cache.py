"""Shards on this machine's disk: checked, decoded, ready to memory-map, and shared by all its ranks."""

import fcntl
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import xxhash

from shardline.catalog.manifest import Shard
from shardline.catalog.version import Version
from shardline.frozen import key_of
from shardline.machine import in_cache
from shardline.training.columns import training_rows, training_schema

_DEFAULT_GB = 50
_DOWNLOADS_AT_ONCE = 8


class LocalShards:
    """The paths of some shards. Nothing evicts them until this is closed, or its process ends.

    With a `workspace` name, the first path leads through a folder of that name, which is kept and evicted as a shard
    is. `datasets` writes the results of `map` and the like beside a dataset's first file, and so in there.
    """

    def __init__(self, version: Version, shards: Sequence[Shard], workspace: str | None = None) -> None:
        in_cache(lambda root: self._fill(root / "shards", version, shards, workspace))

    def _fill(self, folder: Path, version: Version, shards: Sequence[Shard], workspace: str | None) -> None:
        self._folder = folder
        self._folder.mkdir(parents=True, exist_ok=True)
        # With a shard's bytes, these decide all that `training_rows` gives.
        form = key_of(version.manifest.columns, list(map(str, training_schema(version.manifest).types)))
        self.paths = [self._folder / f"{shard.sha256[:32]}-{form}.arrow" for shard in shards]
        own = [self._folder / f"{workspace}.work"] if workspace else []
        with _locked(self._folder / "evicting"):
            # One locked list, since a lock on each shard could run out of file descriptors.
            self._claim = (self._folder / f"{secrets.token_hex(8)}.claim").open("w", encoding="utf-8")
            fcntl.flock(self._claim, fcntl.LOCK_EX)
            print(*(path.name for path in (*self.paths, *own)), file=self._claim, flush=True)
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            list(pool.map(lambda shard, path: _fetch(version, shard, path), shards, self.paths))
        if own:
            self.paths[0] = _linked(self.paths[0], own[0])
        self._evict()

    def close(self) -> None:
        self._claim.close()

    def _evict(self) -> None:
        """Delete the least recently used of what nobody claims, until the cache is within its bound."""
        with _locked(self._folder / "evicting"):
            # By `os`, since this runs for every window and `Path` takes several times as long over a large cache.
            entries = list(os.scandir(self._folder))
            claims = (Path(each) for each in entries if each.name.endswith(".claim"))
            claimed = {name for claim in claims for name in _claimed_by(claim)}
            kept = (each for each in entries if each.name.endswith((".arrow", ".work")))
            files = sorted((each.stat().st_mtime_ns, _size(each), each.name) for each in kept)
            excess = sum(size for _, size, _ in files) - float(os.environ.get("SHARDLINE_CACHE_GB", _DEFAULT_GB)) * 1e9
            for _, size, name in files:
                if excess > 0 and name not in claimed:
                    if (path := self._folder / name).is_dir():
                        shutil.rmtree(path, ignore_errors=True)
                    else:
                        path.unlink()
                        for suffix in (".lock", ".checksum"):
                            path.with_suffix(suffix).unlink(missing_ok=True)
                    excess -= size


def _linked(path: Path, folder: Path) -> Path:
    link = folder / path.name
    with suppress(OSError):  # the link is there already, or this file system has none
        folder.mkdir(exist_ok=True)
        os.utime(folder)
        link.symlink_to(Path("..", path.name))
    return link if link.exists() and link.samefile(path) else path


def _size(entry: os.DirEntry[str]) -> int:
    size = 0
    with suppress(PermissionError):  # another user's folder
        for file in os.scandir(entry) if entry.is_dir() else [entry]:
            with suppress(FileNotFoundError):  # a running `map` renames its files
                size += file.stat(follow_symlinks=False).st_size
    return size


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:  # closing is not enough, if a `DataLoader` has forked meanwhile
            fcntl.flock(file, fcntl.LOCK_UN)


def _claimed_by(claim: Path) -> list[str]:
    with claim.open("r+", encoding="utf-8", errors="replace") as file:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            claim.unlink()  # its owner is gone
            return []
        return file.read().split()


def _fetch(version: Version, shard: Shard, path: Path) -> None:
    with _locked(path.with_suffix(".lock")):  # one rank downloads, and the others wait for it
        checksum = path.with_suffix(".checksum")
        with suppress(OSError):
            if checksum.read_bytes() == _checksum(path):
                path.touch()
                return
        table, draft = training_rows(version, shard), path.with_suffix(".draft")
        try:
            with draft.open("wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)
        checksum.write_bytes(_checksum(path))


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: xxhash.xxh3_128(path.name.encode())).digest()


def mapped(path: Path) -> pa.Table:
    """A cached shard as a memory-mapped table, which stays valid even if the file is evicted."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_stream(file.read_buffer()).read_all()
