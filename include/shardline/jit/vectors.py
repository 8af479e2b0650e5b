"""Steps that are a few instructions on a CPU, but that Numba cannot express.

Each is plain Python, which CUDA, its simulator and bounds checks run, followed by the LLVM code that a CPU runs.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload

from shardline.jit.compiling import INLINED, Array, step
from shardline.jit.scalars import at, put, shift_right

_BYTE, _INT64 = ir.IntType(8), ir.IntType(64)


def _on_cpu(portable: Callable[..., int]) -> Callable[[Callable[..., Any]], None]:
    """Give the LLVM code that stands for `portable`. It gets a builder, then integers or the addresses of arrays."""

    def register(emit: Callable[..., Any]) -> None:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            given = [(kind, builder.extract_value(arguments[0], place)) for place, kind in enumerate(signature.args[0])]
            values = [
                builder.bitcast(context.make_array(kind)(context, builder, value).data, _BYTE.as_pointer())
                if isinstance(kind, numba.types.Array)
                else context.cast(builder, value, kind, numba.int64)
                for kind, value in given
            ]
            return emit(builder, *values)

        native = intrinsic(lambda _, arguments: (numba.int64(arguments), generate))
        if not numba.config.BOUNDSCHECK:
            overload(portable, INLINED, target="cpu", strict=False)(lambda *kinds: lambda *values: native(values))

    return register


def _load(builder: Any, address: Any, position: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(address, [position]), kind.as_pointer()), align=1)


@step
def load8(u64: Array, position: int) -> int:
    """The 8 bytes from any byte position of a buffer viewed as int64, the first in the lowest bits."""
    bits = (position & 7) << 3
    return shift_right(at(u64, position >> 3), bits) | (at(u64, (position >> 3) + 1) << 1 << (63 - bits))


@_on_cpu(load8)
def _(builder: Any, u64: Any, position: Any) -> Any:
    return _load(builder, u64, position, _INT64)


@step
def leading_letters(u64: Array, position: int) -> int:
    """How many of the 16 bytes from a position are ASCII letters before the first that is not."""
    count = 0
    while count < 16 and 0x61 <= load8(u64, position + count) & 0xFF | 0x20 <= 0x7A:
        count += 1
    return count


@_on_cpu(leading_letters)
def _(builder: Any, u64: Any, position: Any) -> Any:
    vector = ir.VectorType(_BYTE, 16)
    lower = builder.or_(_load(builder, u64, position, vector), vector([0x20] * 16))
    letters = builder.icmp_unsigned("<", builder.sub(lower, vector([0x61] * 16)), vector([26] * 16))
    return builder.cttz(builder.not_(builder.zext(builder.bitcast(letters, ir.IntType(16)), _INT64)), ir.IntType(1)(1))


@step
def places_of(u64: Array, position: int, least: int, most: int) -> int:
    """One bit for each of the 64 bytes from a position, set where it is between these two."""
    places = 0
    for offset in range(64):
        places |= np.int64(least <= load8(u64, position + offset) & 0xFF <= most) << offset  # type: ignore[assignment]
    return places


@_on_cpu(places_of)
def _(builder: Any, u64: Any, position: Any, least: Any, most: Any) -> Any:
    vector = ir.VectorType(_BYTE, 64)

    def everywhere(byte: Any) -> Any:
        first = builder.insert_element(vector(None), builder.trunc(byte, _BYTE), _INT64(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))

    above = builder.sub(_load(builder, u64, position, vector), everywhere(least))
    return builder.bitcast(builder.icmp_unsigned("<=", above, everywhere(builder.sub(most, least))), _INT64)


@step
def lowest_bit(bits: int) -> int:
    """The number of the lowest bit that is set, or 64."""
    number = 0
    while number < 64 and not bits >> number & 1:
        number += 1
    return number


@_on_cpu(lowest_bit)
def _(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(0))


@step
def copy8(source: Array, start: int, target: Array, position: int) -> int:
    """Copy 8 items between arrays of int32. Returns the position after them."""
    for offset in range(8):
        put(target, position + offset, at(source, start + offset))
    return position + 8


@_on_cpu(copy8)
def _(builder: Any, source: Any, start: Any, target: Any, position: Any) -> Any:
    items = _load(builder, source, builder.mul(start, _INT64(4)), ir.VectorType(ir.IntType(32), 8))
    address = builder.gep(target, [builder.mul(position, _INT64(4))])
    builder.store(items, builder.bitcast(address, items.type.as_pointer()), align=1)
    return builder.add(position, _INT64(8))


@step
def _copy32(source: Array, start: int, target: Array, position: int) -> int:
    for offset in range(32):
        put(target, position + offset, at(source, start + offset))
    return position + 32


@_on_cpu(_copy32)
def _(builder: Any, source: Any, start: Any, target: Any, position: Any) -> Any:
    items = _load(builder, source, start, ir.VectorType(_BYTE, 32))
    builder.store(items, builder.bitcast(builder.gep(target, [position]), items.type.as_pointer()), align=1)
    return builder.add(position, _INT64(32))


@step
def copy_bytes(source: Array, start: int, stop: int, target: Array, position: int) -> int:
    """Returns the position after the copy. Both arrays need PADDING, since a few bytes more are copied."""
    _copy32(source, start, target, position)
    done = 32
    while done < stop - start:
        done = _copy32(source, start + done, target, position + done) - position
    return position + stop - start


@step
def prefetch(u64: Array, index: int) -> int:
    """A hint that an item of an int64 array will be needed soon."""
    return index


@_on_cpu(prefetch)
def _(builder: Any, u64: Any, index: Any) -> Any:
    number = ir.IntType(32)
    hint = builder.module.declare_intrinsic(
        "llvm.prefetch", [u64.type], ir.FunctionType(ir.VoidType(), [u64.type, *[number] * 3])
    )
    builder.call(hint, [builder.gep(u64, [builder.mul(index, _INT64(8))]), number(0), number(3), number(1)])
    return index


@step
def add16(source: Array, start: int, factor: int, sums: Array, position: int) -> int:
    """Add 16 bytes, each times a factor, to as many items of an int32 array."""
    for offset in range(16):
        put(sums, position + offset, at(sums, position + offset) + factor * at(source, start + offset))
    return position + 16


@_on_cpu(add16)
def _(builder: Any, source: Any, start: Any, factor: Any, sums: Any, position: Any) -> Any:
    vector, place = ir.VectorType(ir.IntType(32), 16), builder.mul(position, _INT64(4))
    first = builder.insert_element(vector(None), builder.trunc(factor, vector.element), _INT64(0))
    items = builder.zext(_load(builder, source, start, ir.VectorType(_BYTE, 16)), vector)
    products = builder.mul(items, builder.shuffle_vector(first, first, vector(None)))
    address = builder.bitcast(builder.gep(sums, [place]), vector.as_pointer())
    builder.store(builder.add(_load(builder, sums, place, vector), products), address, align=1)
    return builder.add(position, _INT64(16))
