"""How kernels are compiled: once per machine, without reference counting, outside the GIL."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.registry import cpu_target
from numba.extending import register_jitable
from numpy.typing import NDArray

from shardline.machine import cache_root

type Array = NDArray[Any]

INLINED = {"forceinline": True, "_nrt": False, "error_model": "numpy"}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an entry point for the CPU. It cannot allocate: callers pass every array in."""
    # Numba's own cache misses edits to the functions that a kernel calls, so name it after all their sources.
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_root() / "compiled" / sources_hash(Path(inspect.getfile(function)).parent))
    try:
        return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function))
    finally:
        numba.config.CACHE_DIR = usual


def start_numba() -> None:
    """Pay for Numba's slow start now, so that workers forked later need not each pay for it."""
    cpu_target.target_context.refresh()


def step[F: Callable[..., Any]](function: F) -> F:
    """Make a function callable from kernels, on the CPU and under CUDA alike."""
    return cast(F, register_jitable(**INLINED)(function))


@cache
def sources_hash(folder: Path) -> str:
    sources = sorted({*Path(__file__).parent.glob("*.py"), *folder.rglob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
