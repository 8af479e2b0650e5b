"""Compiled kernels in the machine's cache.

Numba's own cache runs damaged machine code unchecked, and misses edits to the functions that a kernel calls. It has
no public way to be replaced, so this uses Numba's internals, and pyproject.toml bounds Numba's version.
"""

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from shardline.errors import TransientError
from shardline.jit.code_keys import code_key
from shardline.machine import add_to_cache, found_or_reserved

_FILE = "kernel.pickle"
_OWN_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()
"""This folder sets the compiler's flags and holds LLVM code, neither of which a kernel names."""


class KernelCache:
    """What a Numba dispatcher asks of its cache."""

    cache_path = None

    def __init__(self, dispatcher: Any) -> None:
        self._function, self._load_or_compile = dispatcher.py_func, dispatcher.compile
        self._reservation = ExitStack()

    def compile(self, signature: Any) -> Any:
        """In place of the dispatcher's own, so that what `load_overload` reserves is let go even if compiling fails."""
        with global_compiler_lock, self._reservation:
            return self._load_or_compile(signature)

    def load_overload(self, signature: Iterable[Any], context: Any) -> Any:
        rtsys.initialize(context)  # not `context.refresh()`, which imports all that only compiling needs
        if folder := self._reservation.enter_context(found_or_reserved(self._name(signature, context.codegen()))):
            with suppress(OSError):  # deleted just now
                return CompileResult._rebuild(context, *pickle.loads((folder / _FILE).read_bytes()))
        return None

    def save_overload(self, signature: Iterable[Any], compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            data = dumps(compiled._reduce())
            with suppress(TransientError):
                add_to_cache(self._name(signature, compiled.codegen), lambda new: (new / _FILE).write_bytes(data))

    def _name(self, signature: Iterable[Any], codegen: Any) -> str:
        options = {name: repr(value) for name, value in vars(numba.config).items() if _decides_code(name)}
        compiler = _OWN_SOURCES, numba.__version__, codegen.magic_tuple(), sorted(options.items())
        key = code_key(self._function, repr(signature), list(_classes_in(signature)), compiler)
        return f"compiled/{self._function.__name__}-{key}"


def _decides_code(option: str) -> bool:
    """All of Numba's options count, but for those that differ between processes and cannot reach a CPU's kernel."""
    return option.isupper() and not any(word in option for word in ("CUDA", "THREAD", "CACHE"))


def _classes_in(kinds: Iterable[Any]) -> Iterator[type]:
    """A signature shows a named tuple without its fields' names, and an enum without its values."""
    for kind in kinds:
        if hasattr(kind, "instance_class"):
            yield kind.instance_class
        if isinstance(kind, numba.types.BaseTuple):
            yield from _classes_in(kind)
