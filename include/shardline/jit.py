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
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

from shardline.machine import cache_root

Array: TypeAlias = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# Kernels read whole 8-byte words, up to this far past the last byte of text.
PADDING = 96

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


@step
def places_of(words: Array, position: int, byte: int) -> int:
    """One bit for each of the 64 bytes from a position, set where it is `byte`."""
    places = 0
    for offset in range(64):
        places |= np.int64(load8(words, position + offset) & 0xFF == byte) << offset  # type: ignore[assignment]
    return places


@step
def lowest_bit(bits: int) -> int:
    """The number of the lowest bit that is set, or 64."""
    number = 0
    while number < 64 and not bits >> number & 1:
        number += 1
    return number


@step
def copy8(source: Array, start: int, target: Array, position: int) -> int:
    """Copy 8 items between arrays of int32. Returns the position after them."""
    for offset in range(8):
        put(target, position + offset, at(source, start + offset))
    return position + 8


@step
def prefetch(words: Array, index: int) -> int:
    """A hint that an item of an int64 array will be needed soon."""
    return index


# A CPU has single instructions for those, which CUDA and its simulator lack.

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


def _on_cpu(portable: Callable[..., int]) -> Callable[[Callable[..., Any]], None]:
    """Give the LLVM code that stands for `portable`. It gets a builder, then integers or the addresses of arrays."""

    def register(emit: Callable[..., Any]) -> None:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                builder.bitcast(context.make_array(kind)(context, builder, value).data, _BYTE.as_pointer())
                if isinstance(kind, numba.types.Array)
                else context.cast(builder, value, kind, numba.int64)
                for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            ]
            return emit(builder, *values)

        native = intrinsic(lambda _, arguments: (numba.int64(arguments), generate))
        # Numba's bounds checks cannot see into a native load, so they get the portable one.
        if not numba.config.BOUNDSCHECK:
            overload(portable, _INLINED, target="cpu", strict=False)(lambda *kinds: lambda *values: native(values))

    return register


def _load(builder: Any, address: Any, position: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(address, [position]), kind.as_pointer()), align=1)


@_on_cpu(load8)
def _(builder: Any, words: Any, position: Any) -> Any:
    return _load(builder, words, position, _WORD)


@_on_cpu(leading_letters)
def _(builder: Any, words: Any, position: Any) -> Any:
    vector = ir.VectorType(_BYTE, 16)
    lower = builder.or_(_load(builder, words, position, vector), vector([0x20] * 16))
    letters = builder.icmp_unsigned("<", builder.sub(lower, vector([0x61] * 16)), vector([26] * 16))
    return builder.cttz(builder.not_(builder.zext(builder.bitcast(letters, ir.IntType(16)), _WORD)), ir.IntType(1)(1))


@_on_cpu(places_of)
def _(builder: Any, words: Any, position: Any, byte: Any) -> Any:
    vector = ir.VectorType(_BYTE, 64)
    first = builder.insert_element(vector(None), builder.trunc(byte, _BYTE), _WORD(0))
    everywhere = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))
    return builder.bitcast(builder.icmp_unsigned("==", _load(builder, words, position, vector), everywhere), _WORD)


@_on_cpu(copy8)
def _(builder: Any, source: Any, start: Any, target: Any, position: Any) -> Any:
    items = _load(builder, source, builder.mul(start, _WORD(4)), ir.VectorType(ir.IntType(32), 8))
    address = builder.gep(target, [builder.mul(position, _WORD(4))])
    builder.store(items, builder.bitcast(address, items.type.as_pointer()), align=1)
    return builder.add(position, _WORD(8))


@_on_cpu(prefetch)
def _(builder: Any, words: Any, index: Any) -> Any:
    number = ir.IntType(32)
    hint = builder.module.declare_intrinsic(
        "llvm.prefetch", [words.type], ir.FunctionType(ir.VoidType(), [words.type, *[number] * 3])
    )
    builder.call(hint, [builder.gep(words, [builder.mul(index, _WORD(8))]), number(0), number(3), number(1)])
    return index


@_on_cpu(lowest_bit)
def _(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(0))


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
