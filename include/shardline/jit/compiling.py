"""How kernels are compiled: once per machine, without reference counting, outside the GIL."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

from shardline.jit.caching import KernelCache

type Array = NDArray[Any]

INLINED = {"forceinline": True, "_nrt": False, "error_model": "numpy"}
"""`_nrt` is private to Numba, which has no public way to turn off reference counting."""


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an entry point for the CPU. It cannot allocate: callers pass every array in."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", _nrt=False)(function)
    dispatcher._cache = cache = KernelCache(dispatcher)
    dispatcher.compile = cache.compile
    return cast(F, dispatcher)


@kernel
def start_numba() -> None:
    """Pay for the slow start of Numba's first call now, so that workers forked later need not each pay for it."""


def step[F: Callable[..., Any]](function: F) -> F:
    """Make a function callable from kernels, on the CPU and under CUDA alike."""
    return cast(F, register_jitable(**INLINED)(function))
