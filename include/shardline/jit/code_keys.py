"""A hash of all that decides what a function does: its code, and whatever that names, however far down.

It follows the live objects, as a compiler does, so it does not matter which file a constant or a callee comes from.
Comments, line numbers and the rest of those files have no effect. An import inside a function is not followed.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_DEFINITIONS = FunctionType, BuiltinFunctionType, type


def code_key(*values: object) -> str:
    """Equal in any process for functions, classes and data that behave the same."""
    digest = hashlib.sha256(sys.implementation.cache_tag.encode())
    for part in _Walk().describe(values):
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.hexdigest()[:32]


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[object, int] = {}

    def describe(self, value: Any) -> Iterator[object]:
        yield type(value).__name__
        if isinstance(value, Enum):
            yield from self.describe((value.name, value.value))
        elif isinstance(value, str | int | float | complex | None):
            yield value
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            yield from (value.dtype, value.shape, value.strides, value.tobytes())
        elif isinstance(value, tuple | list):
            yield len(value), getattr(value, "_fields", None)
            for item in value:
                yield from self.describe(item)
        elif isinstance(value, set | frozenset):
            yield sorted(map(code_key, value))
        elif isinstance(value, Mapping):
            yield from self.describe(list(value.items()))
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, value.co_freevars
            yield value.co_argcount, value.co_kwonlyargcount, value.co_flags
            yield from self.describe(value.co_consts)
        elif isinstance(value, ModuleType):
            yield value.__name__, _library_version(value.__name__)
        elif isinstance(value, _DEFINITIONS) and (version := _library_version(getattr(value, "__module__", None))):
            yield value.__module__, value.__qualname__, version
        elif isinstance(value, FunctionType | type):
            yield from self._definition(value)
        elif isinstance(value, property):
            yield from self.describe(value.fget)
        elif hasattr(value, "__wrapped__"):  # a kernel, a cached function or a class method
            yield from self.describe(value.__wrapped__)
        else:
            yield _pickled(value)

    def _definition(self, value: FunctionType | type) -> Iterator[object]:
        if value in self._seen:
            yield self._seen[value]
            return
        self._seen[value] = len(self._seen)
        yield value.__module__, value.__qualname__
        if isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if _is_behaviour(name, each)}
            yield from self.describe((value.__bases__, members))
            return
        names = sorted(set(_names_in(value.__code__)))
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        named = list(_named(value.__globals__, names, set()))
        yield from self.describe((value.__code__, value.__defaults__, value.__kwdefaults__, closure, named))


def _is_behaviour(name: str, member: object) -> bool:
    """Python keeps a class's line number, annotations and other records under special names."""
    return not name.startswith("__") or (isinstance(member, FunctionType) and not name.startswith("__annotate"))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _named(namespace: Mapping[str, object], names: Iterable[str], opened: set[object]) -> Iterator[tuple[str, object]]:
    """What the names stand for there, and in the modules that they lead to, as in `fates.KEPT`."""
    for name in filter(namespace.__contains__, names):
        yield name, (value := namespace[name])
        if isinstance(value, ModuleType) and value not in opened and not _library_version(value.__name__):
            opened.add(value)
            yield from _named(vars(value), names, opened)


def _library_version(module: str | None) -> str | None:
    """A library's version stands for its code. None for code that must be followed."""
    package = (module or _PACKAGE).partition(".")[0]
    if package in sys.stdlib_module_names:
        return ".".join(map(str, sys.version_info))
    return None if package == _PACKAGE else getattr(sys.modules.get(package), "__version__", None)


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value)
    except Exception:  # nothing says that it is the same next time
        return os.urandom(16)
