"""What this machine offers: cores, and a cache folder whose loss or damage costs only time."""

import errno
import gc
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from shardline.errors import TransientError

_CHECKSUM = ".checksum"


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


def find_cached(name: str) -> Path | None:
    """The cache folder `name`, if it holds exactly what was written to it."""
    return next((root / name for root in _cache_roots() if _is_intact(root / name, name)), None)


def cached_folder(name: str, fill: Callable[[Path], object]) -> Path:
    """The cache folder `name`, which `fill` writes anew unless it is there and intact."""
    return find_cached(name) or in_cache(lambda root: _refill(root / name, name, fill))


def _refill(folder: Path, name: str, fill: Callable[[Path], object]) -> Path:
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
