"""What this machine offers: cores, and a cache folder whose loss costs only time."""

import gc
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from shardline.errors import AccessError, TransientError


def usable_cores() -> int:
    cores = os.process_cpu_count() or 1
    try:
        # A container sees every core of its host, whatever its share.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, round(int(quota) / int(period))))
    except (OSError, ValueError):
        return cores


def tune_memory() -> None:
    """Trade a little memory for time. For Shardline's own processes, before they import PyArrow."""
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "-1")  # or Arrow gives pages back, only to fault them in again
    gc.set_threshold(200_000)


def cache_root() -> Path:
    if chosen := os.environ.get("SHARDLINE_CACHE"):
        try:
            os.makedirs(chosen, exist_ok=True)
        except OSError as error:
            raise AccessError(f"SHARDLINE_CACHE is {chosen}: {error.strerror}. Name a writable folder.") from error
        return Path(chosen)
    return _default_cache_root()


@cache
def _default_cache_root() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shardline"
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError:  # containers often have a read-only home
        return Path(tempfile.mkdtemp(prefix="shardline-"))
    return root


def cached_folder(name: str, fill: Callable[[Path], object]) -> Path:
    """The cache folder `name`, which `fill` writes if it is absent. It appears whole or not at all."""
    folder = cache_root() / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".draft-"))
        try:
            fill(draft)
            for path in filter(Path.is_file, draft.rglob("*")):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            draft.rename(folder)
        except OSError as error:
            if not folder.exists():  # otherwise another process finished first
                raise TransientError(
                    f"Cannot write {folder}: {error}. Free some space, or set SHARDLINE_CACHE."
                ) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder
