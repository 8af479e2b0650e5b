"""Parquet files. A row's number stands in for its line."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardline.errors import InputError
from shardline.formats.cells import with_sure_points
from shardline.formats.json_text import json_column
from shardline.formats.lists import as_json, is_flat_list
from shardline.formats.records import Column, ColumnType, ReadRequest, Records

_MAGIC = re.compile(rb"PAR1[\x00-\x1f]")  # a header line may start with the letters alone
_DAMAGE = (pa.ArrowException, OSError, UnicodeDecodeError)
_MOST_ROWS = 1 << 11
_PRESUMED_LONGEST = 1 << 20
_WORST_CASE_BLOCKS = 2


def is_parquet(file: BinaryIO) -> bool:
    start = file.read(5)
    file.seek(0)
    return _MAGIC.match(start) is not None


def parquet_columns(request: ReadRequest, file: BinaryIO) -> list[str]:
    try:
        return list(pq.read_schema(file).names)
    except _DAMAGE as error:
        raise request.damaged(error) from error


def read_parquet(request: ReadRequest, file: BinaryIO) -> Iterator[Records]:
    try:
        parquet = pq.ParquetFile(file)
        schema = _flat(parquet.schema_arrow.empty_table()).schema
        found = [_names_in_file(request, column, schema) for column in request.columns]
        request.found.update(column.name for column, names in zip(request.columns, found, strict=True) if names)
        if missing := request.missing:
            raise request.lacks(missing, schema.names)

        line = 1
        for batch in _batches(file, parquet, list(dict.fromkeys(chain(*found))), request.block_bytes):
            table = _flat(pa.table(batch))
            columns = [
                _first_filled([_as_text(request, column, table[name].combine_chunks()) for name in names], len(table))
                for column, names in zip(request.columns, found, strict=True)
            ]
            yield Records(np.arange(line, line + len(table)), columns, [], sum(column.nbytes for column in columns))
            line += len(table)
        if line - 1 != parquet.metadata.num_rows:
            raise request.damaged(f"it states {parquet.metadata.num_rows:,} rows, but has {line - 1:,}")
    except _DAMAGE as error:
        raise request.damaged(error) from error


def _names_in_file(request: ReadRequest, column: Column, schema: pa.Schema) -> list[str]:
    """A name whose type does not fit counts only if there is no other."""
    fields = list(map(schema.field, request.positions_of(column.name, schema.names)))
    return [field.name for field in [field for field in fields if _fits(column, field.type)] or fields]


def _first_filled(candidates: list[pa.Array], rows: int) -> pa.Array:
    if len(candidates) < 2:
        return candidates[0] if candidates else pa.nulls(rows, pa.large_string())
    return pc.coalesce(*(pc.if_else(pc.equal(each, ""), None, each) for each in candidates), *candidates)


def _batches(file: BinaryIO, parquet: pq.ParquetFile, names: list[str], block_bytes: int) -> Iterator[pa.RecordBatch]:
    """Batches of bounded size in memory.

    A file's own sizes count a text once however many rows repeat it, so allow for every row having the longest.
    """
    prefixes = tuple(f"{name}." for name in names)
    leaves = [at for at in range(len(parquet.schema)) if f"{parquet.schema.column(at).path}.".startswith(prefixes)]
    peeking = partial(pq.ParquetFile, file, metadata=parquet.metadata, buffer_size=1 << 16, pre_buffer=False)
    as_stored, as_dictionaries = peeking(), peeking(read_dictionary=leaves)
    for number in range(parquet.num_row_groups):
        if (group := parquet.metadata.row_group(number)).num_rows:
            # A read raises on damaged metadata, where `group.column` would abort the process.
            next(as_stored.iter_batches(1, [number], names, use_threads=False), None)
            size = 1
            for chunk in map(group.column, leaves):
                repeats = chunk.num_values * _longest_repeatable(as_dictionaries, number, chunk)
                size += max(chunk.total_uncompressed_size, repeats // _WORST_CASE_BLOCKS)
            rows = min(_MOST_ROWS, 1 + block_bytes * group.num_rows // size)
            yield from parquet.iter_batches(rows, [number], names, use_threads=False)


def _longest_repeatable(as_dictionaries: pq.ParquetFile, group: int, chunk: pq.ColumnChunkMetaData) -> int:
    presumed = min(chunk.total_uncompressed_size, _PRESUMED_LONGEST)
    if "DELTA_BYTE_ARRAY" in chunk.encodings:  # a text may repeat the one before it
        return presumed
    if chunk.physical_type != "BYTE_ARRAY" or not any("DICTIONARY" in each for each in chunk.encodings):
        return 0
    # The first row comes with the whole dictionary.
    batch = next(as_dictionaries.iter_batches(1, [group], [chunk.path_in_schema], use_threads=False), None)
    if not batch or not batch.num_columns:  # the file is damaged, as reading it will show
        return presumed
    first = batch.column(0)
    while pa.types.is_nested(first.type):
        first = first.field(0) if pa.types.is_struct(first.type) else first.values
    if not pa.types.is_dictionary(first.type) or not len(first.dictionary):
        return presumed
    return pc.max(pc.binary_length(first.dictionary)).as_py()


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
    """A value without its null fields, which Parquet adds to give all structs of a column the same ones."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _holds_messages(kind: pa.DataType) -> bool:
    item = getattr(kind, "value_type", kind)
    return item != kind and pa.types.is_struct(item) and not {"role", "from"}.isdisjoint(item.names)


def _fits(column: Column, kind: pa.DataType) -> bool:
    if not pa.types.is_nested(kind):
        return True
    return _holds_messages(kind) if column.type is ColumnType.MESSAGES else column.may_nest


def _as_text(request: ReadRequest, column: Column, values: pa.Array) -> pa.Array:
    if not _fits(column, values.type):
        raise InputError(f"{request.uri}: the column {column.name!r} holds {values.type}. Name a column of text.")
    if is_flat_list(values):
        values.validate(full=True)
        return as_json(values)
    if pa.types.is_nested(values.type):
        try:
            nested = values.to_pylist()
        except (OverflowError, KeyError, ValueError) as error:  # such as the year 10000, or an unknown time zone
            raise InputError(
                f"{request.uri}: the column {column.name!r} holds a value that cannot be read ({error}). "
                "Save the column as text, or leave it out of the spec."
            ) from error
        return json_column(map(_without_nulls, nested))
    if values.type == pa.uuid():
        return pa.array([each and str(each) for each in values.to_pylist()], pa.large_string())
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    texts = values.cast(pa.large_string())
    texts.validate(full=True)  # Parquet's writers do not all check their UTF-8
    has_decimals = pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)
    return with_sure_points(texts) if column.is_numeric and has_decimals else texts
