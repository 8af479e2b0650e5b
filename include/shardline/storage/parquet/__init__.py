"""Writes shards as ordinary Parquet.

PyArrow's writer works out the nesting of each token and looks it up in a hash table, which costs more than making it.
Here nesting is written a row at a time, and an id is its own place in a table. Every reader is a stock one.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.storage.arrow_files import GROUP_BYTES, whole
from shardline.storage.base import Data
from shardline.storage.parquet.columns import TYPES, encode_column
from shardline.storage.parquet.thrift import encode_struct

_MAGIC = b"PAR1"
_OPTIONAL, _REPEATED = 1, 2
_LIST = 3


def encode_parquet(table: pa.Table) -> list[Data]:
    """The parts of a file. Each column is of one of TYPES, or lists of it with no nulls in them or among them."""
    parts: list[Data] = [_MAGIC]
    size, groups = len(_MAGIC), []
    rows = max(1, len(table) * GROUP_BYTES // max(_size(table), 1))
    for first in range(0, len(table), rows):
        group, chunks, start = table.slice(first, rows), [], size
        for name, column in zip(group.column_names, group.columns, strict=True):
            pages, metadata = encode_column(name, whole(column), size)
            chunks.append({2: np.int64(0), 3: metadata})
            parts += pages
            size += sum(map(len, pages))
        groups.append({1: chunks, 2: np.int64(size - start), 3: np.int64(len(group))})
    schema = [{4: "schema", 5: table.num_columns}, *(each for field in table.schema for each in _elements(field))]
    footer = encode_struct({1: 2, 2: schema, 3: np.int64(len(table)), 4: groups, 6: "shardline"})
    return [*parts, footer, len(footer).to_bytes(4, "little"), _MAGIC]


def _elements(field: pa.Field) -> list[dict[int, Any]]:
    """A column's `SchemaElement`s: 1 is a type, 3 a repetition, 4 a name, 5 a count of children, 6 a meaning."""
    if pa.types.is_list(field.type):
        outer = {3: _OPTIONAL, 4: field.name, 5: 1, 6: _LIST}
        return [outer, {3: _REPEATED, 4: "list", 5: 1}, *_elements(field.type.value_field.with_name("element"))]
    return [{1: TYPES[field.type].physical, 3: _OPTIONAL, 4: field.name, 6: TYPES[field.type].meaning}]


def _size(table: pa.Table) -> int:
    """Bytes of values. `nbytes` also counts validity bitmaps, which equal tables may or may not have."""
    size = 8 * len(table)
    for column in table.columns:
        if pa.types.is_list(column.type):
            size += 4 * pc.sum(pc.list_value_length(column), min_count=0).as_py()
        elif pa.types.is_string(column.type):
            size += pc.sum(pc.binary_length(column), min_count=0).as_py()
    return size
