"""One column of a row group, as Parquet's pages."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.storage.base import Data
from shardline.storage.parquet.runs import WIDEST_RANGE, encode_indices, encode_levels
from shardline.storage.parquet.thrift import encode_struct


class Type(NamedTuple):
    physical: int
    stored_as: str = ""
    meaning: int | None = None


TYPES = {
    pa.bool_(): Type(0),
    pa.int8(): Type(1, "<i4", meaning=15),
    pa.int32(): Type(1, "<i4"),
    pa.int64(): Type(2, "<i8"),
    pa.float32(): Type(4, "<f4"),
    pa.string(): Type(6, meaning=0),
}
_PLAIN, _RUNS, _DICTIONARY = 0, 3, 8
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_UNCOMPRESSED, _ZSTD = 0, 6
_EMPTY_LIST, _ITEM = 1, 3
"""How many of the three levels of a list are there."""


def encode_column(name: str, column: pa.Array, offset: int) -> tuple[list[Data], dict[int, Any]]:
    """Its pages, which will start at `offset` of the file, and its `ColumnMetaData`."""
    is_list = pa.types.is_list(column.type)
    values = column.flatten() if is_list else column.drop_null()
    if is_list and (column.null_count or values.null_count):
        raise AssertionError(f"The lists of {name} have nulls. This is a bug in Shardline.")
    levels, slots = _list_levels(column) if is_list else _null_levels(column)
    kind = TYPES[values.type]

    dictionary: list[Data] = []
    if bounds := _narrow_bounds(values):
        distinct, indices = encode_indices(values.to_numpy(), *bounds)
        words = distinct.astype(kind.stored_as).tobytes()
        dictionary = [
            encode_struct({1: _DICTIONARY_PAGE, 2: len(words), 3: len(words), 7: {1: len(distinct), 2: _PLAIN}}),
            words,
        ]
        page = stored = b"".join([levels, indices.data])  # packed bits hardly compress
    else:
        page = b"".join([levels, _plain(values)])
        stored = pa.compress(page, "zstd", asbytes=True)
    encoding = _DICTIONARY if dictionary else _PLAIN
    header = encode_struct(
        {1: _DATA_PAGE, 2: len(page), 3: len(stored), 5: {1: slots, 2: encoding, 3: _RUNS, 4: _RUNS}}
    )
    before = sum(map(len, dictionary))
    return [*dictionary, header, stored], {
        1: kind.physical,
        2: sorted({_PLAIN, _RUNS, encoding}),
        3: [name, "list", "element"] if is_list else [name],
        4: _UNCOMPRESSED if dictionary else _ZSTD,
        5: np.int64(slots),
        6: np.int64(before + len(header) + len(page)),
        7: np.int64(before + len(header) + len(stored)),
        9: np.int64(offset + before),
        11: np.int64(offset) if dictionary else None,
    }


def _null_levels(column: pa.Array) -> tuple[bytes, int]:
    return encode_levels(np.asarray(column.is_valid()), np.ones(len(column))), len(column)


def _list_levels(column: pa.ListArray) -> tuple[bytes, int]:
    """Where rows start, then which slots have an item; and the number of slots. An empty list takes one."""
    lengths = np.diff(column.offsets.to_numpy())
    slots = np.maximum(lengths, 1)
    starts = encode_levels(np.tile([0, 1], len(slots)), np.column_stack([np.ones_like(slots), slots - 1]).ravel())
    return starts + encode_levels(np.where(lengths, _ITEM, _EMPTY_LIST), slots), int(slots.sum())


def _narrow_bounds(values: pa.Array) -> tuple[int, int] | None:
    """The least and the most of integers that are near enough to 0 for a table of them all."""
    if not (pa.types.is_integer(values.type) and len(values)):
        return None
    least, most = int((numbers := values.to_numpy()).min()), int(numbers.max())
    return (least, most) if max(most, 0) - min(least, 0) < WIDEST_RANGE else None


def _plain(values: pa.Array) -> Any:
    if pa.types.is_boolean(values.type):
        return np.packbits(np.asarray(values, bool), bitorder="little")
    if not pa.types.is_string(values.type):
        return values.to_numpy().astype(TYPES[values.type].stored_as)
    sizes = pc.binary_length(values).view(pa.binary(4)).cast(pa.binary())
    sized = pc.binary_join_element_wise(sizes, values.view(pa.binary()), b"")
    return sized.buffers()[2][: sized.total_values_length]
