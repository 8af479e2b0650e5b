"""Arrow tables as the bytes of a file, and back."""

from collections import Counter
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardline.storage.base import Data

FileFormat = Literal["parquet", "arrow"]

_BATCH_BYTES = 4 << 20


class _Parts(list[Data]):
    """A file that keeps the buffers that it is given, where a real one would copy them."""

    closed = False
    write = list.append


def encode_arrow(table: pa.Table, compression: str | None = None) -> list[Data]:
    """The parts of an Arrow stream, which is what `datasets` memory-maps."""
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False, unify_dictionaries=True)
    with pa.ipc.new_stream(parts := _Parts(), table.schema, options=options) as writer:
        writer.write_table(table)
    return parts


def encode_table(table: pa.Table, file_format: FileFormat) -> list[Data]:
    """A table as the parts of a file. The same rows give the same bytes, however they are chunked."""
    table = table.replace_schema_metadata().combine_chunks()
    if file_format == "arrow":
        return encode_arrow(table)
    sink = pa.BufferOutputStream()
    rows = max(1, len(table) * _BATCH_BYTES // max(_size(table), 1))
    pq.write_table(
        table, sink, row_group_size=rows, compression="zstd", write_statistics=False, write_batch_size=1 << 14
    )
    return [sink.getvalue()]


def _size(table: pa.Table) -> int:
    """Bytes of values. `nbytes` also counts validity bitmaps, which equal tables may or may not have."""
    size = 0
    for column in table.columns:
        if pa.types.is_list(column.type):
            size += 4 * pc.sum(pc.list_value_length(column), min_count=0).as_py()
        elif column.type in (pa.string(), pa.large_string()):
            size += pc.sum(pc.binary_length(column), min_count=0).as_py()
    return size + 8 * len(table)


def decode_table(data: Data, columns: list[str] | None = None) -> pa.Table:
    buffer = pa.py_buffer(data)
    if buffer[:4].to_pybytes() == b"PAR1":
        return pq.ParquetFile(pa.BufferReader(buffer)).read(columns, use_threads=False)
    table = pa.ipc.open_stream(buffer, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    return table.select(columns) if columns else table


def tally(values: pa.Array | pa.ChunkedArray) -> Counter[Any]:
    return Counter({each["values"]: each["counts"] for each in values.value_counts().to_pylist()})
