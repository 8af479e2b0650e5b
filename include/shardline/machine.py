"""What this machine offers: cores, and a cache folder whose loss or damage costs only time."""

import errno
import fcntl
import gc
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from shardline.errors import TransientError

_CHECKSUM = ".checksum"
_LONGEST_WAIT_SECONDS = 120
"""For another process that is making an entry. It may have been stopped."""

type Fill = Callable[[Path], object]
"""Writes an entry's files into an empty folder."""


class Backing(Protocol):
    """Where machines leave entries for each other."""

    def fetch(self, name: str) -> Fill | None: ...

    def offer(self, name: str, folder: Path) -> None: ...


_backing: Backing | None = None


def usable_cores() -> int:
    cores = os.process_cpu_count() or 1
    try:
        # A container sees every core of its host, whatever its share.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text(encoding="utf-8").split()
        return max(1, min(cores, round(int(quota) / int(period))))
    except (OSError, ValueError):
        return cores


def tune_memory() -> None:
    """Trade a little memory for time. For Shardline's own processes, before they import PyArrow."""
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "-1")  # or Arrow gives pages back, only to fault them in again
    gc.set_threshold(200_000)


def cache_root() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "shardline")
    return Path(os.environ.get("SHARDLINE_CACHE") or usual).absolute()


def _cache_roots() -> Iterator[Path]:
    """The cache, then a stand-in for when that cannot be written, as in many containers."""
    yield cache_root()
    with suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"shardline-{os.getuid()}")
        spare.mkdir(0o700, exist_ok=True)
        status = spare.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:  # since kernels are run from it
            yield spare


def in_cache[T](write: Callable[[Path], T]) -> T:
    """Call `write` with a cache root in which it succeeds."""
    failures = []
    for root in _cache_roots():
        try:
            return write(root)
        except OSError as error:
            failures.append(error)
            if error.errno == errno.ENOSPC:  # the temporary folder is no place for what fills a disk
                break
    raise TransientError(
        f"Cannot write to {cache_root()}: {failures[0]}. Free some space, or set SHARDLINE_CACHE to a writable folder."
    ) from failures[0]


@contextmanager
def backed_by(backing: Backing | None) -> Iterator[None]:
    """For all threads, and for workers forked meanwhile."""
    global _backing
    _backing = backing
    try:
        yield
    finally:
        _backing = None


def _find(name: str) -> Path | None:
    """The cache folder `name`, if it holds exactly what was written to it."""
    return next((root / name for root in _cache_roots() if _is_intact(root / name, name)), None)


def cached_folder(name: str, fill: Fill) -> Path:
    """The cache folder `name`, which `fill` writes anew unless it is there and intact."""
    with found_or_reserved(name) as folder:
        return folder or add_to_cache(name, fill)


@contextmanager
def found_or_reserved(name: str) -> Iterator[Path | None]:
    """The cache folder `name`. Or else None, and other processes that want it wait until the block has made it."""
    if folder := _find(name):
        yield folder
        return
    with ExitStack() as stack:
        with suppress(TransientError):  # with no lock, work may be done twice
            in_cache(lambda root: stack.enter_context(_locked(root / name)))
        if not (folder := _find(name)) and _backing and (unpack := _backing.fetch(name)):
            with suppress(TransientError):  # a kernel needs no cache to run
                folder = in_cache(lambda root: _refill(root / name, name, unpack))
        yield folder


def add_to_cache(name: str, fill: Fill) -> Path:
    def fill_and_offer(draft: Path) -> None:
        fill(draft)
        if backing := _backing:
            backing.offer(name, draft)

    return in_cache(lambda root: _refill(root / name, name, fill_and_offer))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Unlike `flock`, this kind of lock ends with its process even if that has forked."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    path, deadline = folder.with_name(f".lock-{folder.name}"), time.monotonic() + _LONGEST_WAIT_SECONDS
    with path.open("ab") as lock:
        while time.monotonic() < deadline:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except (BlockingIOError, PermissionError):
                time.sleep(0.02)
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def _refill(folder: Path, name: str, fill: Fill) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as scratch:
        (draft := Path(scratch, "new")).mkdir()
        fill(draft)
        (draft / _CHECKSUM).write_bytes(_checksum(draft, name))
        try:
            if os.path.lexists(folder) and not _is_intact(folder, name):
                folder.rename(Path(scratch, "damaged"))
            draft.rename(folder)
        except OSError:
            if not _is_intact(folder, name):  # otherwise another process finished first
                raise
    return folder


def _is_intact(folder: Path, name: str) -> bool:
    with suppress(OSError):
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder, name)
    return False


def _checksum(folder: Path, name: str) -> bytes:
    """Of every file's name and content, so that one added or copied from another folder shows too."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != _CHECKSUM)
    return ascii([name, *((str(path.relative_to(folder)), zlib.crc32(path.read_bytes())) for path in files)]).encode()
