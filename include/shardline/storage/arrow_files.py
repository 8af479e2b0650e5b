"""Arrow tables as the bytes of a file, and back."""

from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.storage.base import Data

GROUP_BYTES = 4 << 20
"""Of values, in a row group of Parquet."""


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


def decode_table(data: Data, columns: list[str] | None = None) -> pa.Table:
    buffer = pa.py_buffer(data)
    if buffer[:4].to_pybytes() == b"PAR1":
        return pq.ParquetFile(pa.BufferReader(buffer)).read(columns, use_threads=False)
    table = pa.ipc.open_stream(buffer, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    return table.select(columns) if columns else table


def tally(values: pa.Array | pa.ChunkedArray) -> Counter[Any]:
    return Counter({each["values"]: each["counts"] for each in values.value_counts().to_pylist()})


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece. `combine_chunks` copies even one that is so already."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
