"""How kernels are compiled: once per machine, without reference counting, outside the GIL."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

from shardline.machine import cache_root

Array: TypeAlias = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# Kernels read whole 8-byte words, up to this far past the last byte of text.
PADDING = 48

ONES = 0x0101010101010101
"""Times a byte, that byte in each of a word's 8 places."""
HIGH_BITS = ~(0x7F * ONES)
GOLDEN: Any = np.int64(0x9E3779B97F4A7C15 - (1 << 64))
"""Times a key, a hash in the high bits."""


_INLINED = {"forceinline": True, "_nrt": False, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile an entry point for the CPU. It cannot allocate: callers pass every array in."""
    # Numba's own cache misses edits to the functions that a kernel calls, so name it after all their sources.
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_root() / "compiled" / sources_hash(Path(inspect.getfile(function)).parent))
    try:
        return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function))
    finally:
        numba.config.CACHE_DIR = usual


def step(function: F) -> F:
    """Make a function callable from kernels, on the CPU and under CUDA alike."""
    return cast(F, register_jitable(**_INLINED)(function))


@cache
def sources_hash(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


@step
def at(array: Array, index: int) -> int:
    """`array[index]` as a 64-bit integer. The unsigned index spares Numba's test for a negative one."""
    return np.int64(array[np.uint64(index)])  # type: ignore[return-value]


@step
def put(array: Array, index: int, value: int) -> None:
    array[np.uint64(index)] = value


@step
def shift_right(value: int, bits: int) -> int:
    """Shift in zeros, whatever the sign."""
    return np.int64(np.uint64(value) >> np.uint64(bits))  # type: ignore[return-value]


@step
def times(first: int, second: int) -> int:
    """The product modulo 2**64. Numba lets the compiler assume that signed arithmetic never overflows."""
    return np.int64(np.uint64(first) * np.uint64(second))  # type: ignore[return-value]


@step
def plus(first: int, second: int) -> int:
    """The sum modulo 2**64."""
    return np.int64(np.uint64(first) + np.uint64(second))  # type: ignore[return-value]


@step
def load8(words: Array, position: int) -> int:
    """The 8 bytes from any byte position of a buffer viewed as int64, the first in the lowest bits."""
    bits = (position & 7) << 3
    return shift_right(at(words, position >> 3), bits) | (at(words, (position >> 3) + 1) << 1 << (63 - bits))


@step
def leading_letters(words: Array, position: int) -> int:
    """How many of the 16 bytes from a position are ASCII letters before the first that is not."""
    count = 0
    while count < 16 and 0x61 <= load8(words, position + count) & 0xFF | 0x20 <= 0x7A:
        count += 1
    return count


# A CPU has single instructions for those two, which CUDA and its simulator lack.


def _load_unaligned(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    address = builder.gep(builder.bitcast(data, ir.IntType(8).as_pointer()), [arguments[1]])
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def _native_load8(_: Any, words: Any, position: Any) -> Any:
    return numba.int64(words, numba.int64), lambda *call: _load_unaligned(*call, ir.IntType(64))  # type: ignore[call-arg]


@intrinsic  # type: ignore[untyped-decorator]
def _native_leading_letters(_: Any, words: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 16)
        lower = builder.or_(_load_unaligned(context, builder, signature, arguments, vector), vector([0x20] * 16))
        letters = builder.icmp_unsigned("<", builder.sub(lower, vector([0x61] * 16)), vector([26] * 16))
        bits = builder.zext(builder.bitcast(letters, ir.IntType(16)), ir.IntType(64))
        return builder.cttz(builder.not_(bits), ir.IntType(1)(1))

    return numba.int64(words, numba.int64), generate


def _on_cpu(portable: Callable[[Array, int], int], native: Any) -> None:
    # Numba's bounds checks cannot see into a native load, so they get the portable one.
    if not numba.config.BOUNDSCHECK:
        overload(portable, _INLINED, target="cpu")(
            lambda words, position: lambda words, position: native(words, position)
        )


_on_cpu(load8, _native_load8)
_on_cpu(leading_letters, _native_leading_letters)


@step
def first_bytes(word: int, count: int) -> int:
    """A word with all but its first `count` bytes zeroed. `count` may be any number."""
    half = min(max(count, 0), 8) << 2
    return word ^ word >> half >> half << half << half


@step
def read_character(text: Array, position: int) -> tuple[int, int]:
    """The code point that starts at `position` of valid UTF-8, and the position after it."""
    lead = at(text, position)
    if lead < 0x80:
        return lead, position + 1
    second = at(text, position + 1) & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, position + 2
    third = at(text, position + 2) & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, position + 3
    return (lead & 0x07) << 18 | second << 12 | third << 6 | at(text, position + 3) & 0x3F, position + 4


def scratch(count: int, dtype: type[np.generic]) -> Array:
    """An uninitialized array from Arrow's pool, which reuses pages where NumPy would fault in new ones."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def padded(*parts: Any, into: Array | None = None) -> Array:
    """The parts joined in a buffer that can be viewed as int64 and read past its end."""
    size = sum(map(len, parts))
    joined = scratch((size + PADDING) & ~7, np.uint8) if into is None else into[: (size + PADDING) & ~7]
    np.concatenate([np.frombuffer(part, np.uint8) for part in (b"", *parts)], out=joined[:size])
    joined[size:] = 0
    return joined


def text_buffers(*arrays: pa.Array, into: Array | None = None) -> tuple[Array, Array]:
    """The padded bytes of some string arrays, end to end, and the int64 offsets of their rows."""
    parts, offsets = [], [np.zeros(1, np.int64)]
    for array in filter(len, (array.cast(pa.large_string()) for array in arrays)):
        _, bounds, data = array.buffers()
        bounds = np.frombuffer(bounds, np.int64)[array.offset : array.offset + len(array) + 1]
        parts.append(data[bounds[0] : bounds[-1]] if data else b"")
        offsets.append(bounds[1:] + (offsets[-1][-1] - bounds[0]))
    return padded(*parts, into=into), np.concatenate(offsets)
