"""Parquet files. A row's number stands in for its line."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardline.errors import InputError
from shardline.formats.json_text import json_column
from shardline.formats.records import Column, Holds, Records, Request

_MAGIC = re.compile(rb"PAR1[\x00-\x1f]")  # a header line may start with the letters alone
_DAMAGE = (pa.ArrowException, OSError, UnicodeDecodeError)
_MOST_ROWS = 1 << 15


def is_parquet(file: BinaryIO) -> bool:
    start = file.read(5)
    file.seek(0)
    return _MAGIC.match(start) is not None


def parquet_columns(request: Request, file: BinaryIO) -> list[str]:
    try:
        return list(pq.read_schema(file).names)
    except _DAMAGE as error:
        raise request.damaged(error) from error


def read_parquet(request: Request, file: BinaryIO) -> Iterator[Records]:
    try:
        parquet = pq.ParquetFile(file)
        names = _flat(parquet.schema_arrow.empty_table()).column_names
        positions = [request.position_of(column.name, names) for column in request.columns]
        found = {
            column.name: names[at] for column, at in zip(request.columns, positions, strict=True) if at is not None
        }
        request.found.update(found)
        if missing := request.missing:
            raise request.lacks(missing, names)

        facts = parquet.metadata
        size = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
        rows = min(_MOST_ROWS, 1 + request.block_bytes * facts.num_rows // max(size, 1))
        line = 1
        for batch in parquet.iter_batches(rows, columns=list(found.values()), use_threads=False):
            table = _flat(pa.table(batch))
            columns = [
                _as_text(request, column, table[found[column.name]].combine_chunks())
                if column.name in found
                else pa.nulls(len(table), pa.large_string())
                for column in request.columns
            ]
            yield Records(np.arange(line, line + len(table)), columns, [], sum(column.nbytes for column in columns))
            line += len(table)
    except _DAMAGE as error:
        raise request.damaged(error) from error


def _flat(table: pa.Table) -> pa.Table:
    """The table with each struct's fields added beside it, by dotted path."""
    position = 0
    while position < table.num_columns:
        if pa.types.is_struct(table.field(position).type):
            fields = table.select([position]).flatten()
            for name, column in zip(fields.column_names, fields.columns, strict=True):
                table = table.append_column(name, column)
        position += 1
    return table


def _without_nulls(value: object) -> object:
    """Parquet gives every struct of a column the fields of all of them."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _as_text(request: Request, column: Column, values: pa.Array) -> pa.Array:
    if pa.types.is_nested(values.type):
        if column.holds is not Holds.ANYTHING:
            raise InputError(f"{request.uri}: the column {column.name!r} holds {values.type}. Name a column of text.")
        try:
            nested = values.to_pylist()
        except (OverflowError, KeyError, ValueError) as error:  # such as the year 10000, or an unknown time zone
            raise InputError(
                f"{request.uri}: the column {column.name!r} holds a value that cannot be read ({error}). "
                "Save the column as text, or leave it out of the spec."
            ) from error
        return json_column(map(_without_nulls, nested))
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    texts = values.cast(pa.large_string())
    texts.validate(full=True)  # Parquet's writers do not all check their UTF-8
    return texts
