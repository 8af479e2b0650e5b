"""Reading, writing and arithmetic on single 64-bit integers."""

from typing import Any

import numpy as np

from shardline.jit.compiling import Array, step

ONES = 0x0101010101010101
"""Times a byte, that byte in each of an integer's 8 bytes."""
HIGH_BITS = ~(0x7F * ONES)
GOLDEN: Any = np.int64(0x9E3779B97F4A7C15 - (1 << 64))
"""Times a key, a hash in the high bits."""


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
def first_bytes(value: int, count: int) -> int:
    """An integer with all but its first `count` bytes zeroed. `count` may be any number."""
    half = min(max(count, 0), 8) << 2
    return value ^ value >> half >> half << half << half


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
