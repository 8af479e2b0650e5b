"""What Numba kernels are made of."""

from shardline.jit.buffers import PADDING, padded, scratch, text_buffers, texts_from
from shardline.jit.code_keys import code_key
from shardline.jit.compiling import Array, kernel, start_numba, step
from shardline.jit.scalars import (
    GOLDEN,
    HIGH_BITS,
    ONES,
    at,
    first_bytes,
    plus,
    put,
    read_character,
    shift_right,
    times,
)
from shardline.jit.vectors import add16, copy8, copy_bytes, leading_letters, load8, lowest_bit, places_of, prefetch

__all__ = [
    "GOLDEN",
    "HIGH_BITS",
    "ONES",
    "PADDING",
    "Array",
    "add16",
    "at",
    "code_key",
    "copy8",
    "copy_bytes",
    "first_bytes",
    "kernel",
    "leading_letters",
    "load8",
    "lowest_bit",
    "padded",
    "places_of",
    "plus",
    "prefetch",
    "put",
    "read_character",
    "scratch",
    "shift_right",
    "start_numba",
    "step",
    "text_buffers",
    "texts_from",
    "times",
]
