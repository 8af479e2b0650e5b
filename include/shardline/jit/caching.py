"""Compiled kernels in the machine's cache.

Numba's own cache runs damaged machine code unchecked, and misses edits to the functions that a kernel calls.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from shardline.errors import TransientError
from shardline.machine import cached_folder, find_cached

_FILE = "kernel.pickle"


class KernelCache:
    """What a Numba dispatcher asks of its cache."""

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: object, context: Any) -> Any:
        context.refresh()
        if folder := find_cached(self._name(signature, context.codegen())):
            with suppress(OSError):  # deleted just now
                return CompileResult._rebuild(context, *pickle.loads((folder / _FILE).read_bytes()))
        return None

    def save_overload(self, signature: object, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            data = dumps(compiled._reduce())
            with suppress(TransientError):
                cached_folder(self._name(signature, compiled.codegen), lambda new: (new / _FILE).write_bytes(data))

    def _name(self, signature: object, codegen: Any) -> str:
        function = self._function
        sources = sources_hash(Path(inspect.getfile(function)).parent)
        inputs = function.__module__, signature, codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag
        return f"compiled/{sources}/{function.__name__}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]}"


@cache
def sources_hash(folder: Path) -> str:
    sources = sorted({*Path(__file__).parent.glob("*.py"), *folder.rglob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
