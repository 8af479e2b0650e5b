"""Arrow tables as the bytes of a file, and back."""

import hashlib
from collections.abc import Iterable
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardline.catalog.manifest import StoredFile
from shardline.storage import Store
from shardline.storage.base import Data

FileFormat = Literal["parquet", "arrow"]

FILE, LINE = "__file__", "__line__"
"""The columns of cleaned rows that say where each was read."""
REJECTS = pa.schema({"file": pa.string(), "line": pa.int64(), "reason": pa.string(), "record": pa.large_string()})
_BATCH_BYTES = 4 << 20
_REJECTS_A_CHUNK = 1 << 20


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
    """The same rows give the same bytes, however they are chunked."""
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


def decode_table(data: Data) -> pa.Table:
    buffer = pa.py_buffer(data)
    if buffer[:4].to_pybytes() == b"PAR1":
        return pq.ParquetFile(pa.BufferReader(buffer)).read(use_threads=False)
    return pa.ipc.open_stream(buffer, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def publish_table(store: Store, folder: str, table: pa.Table, file_format: FileFormat) -> StoredFile:
    """Store a table under the hash of its bytes, so that versions share it."""
    parts, digest = encode_table(table, file_format), hashlib.sha256()
    for part in parts:
        digest.update(part)
    path = f"{folder}/{digest.hexdigest()[:32]}.{file_format}"
    store.write(path, *parts)
    return StoredFile(path=path, bytes=sum(map(len, parts)), sha256=digest.hexdigest(), rows=len(table))


def publish_rejects(store: Store, rejects: pa.Table) -> list[StoredFile]:
    return [publish_table(store, "rejects", rejects, "parquet")] if len(rejects) else []


def sorted_rejects(tables: Iterable[pa.Table]) -> pa.Table:
    # Sorted with wide offsets, since the names of many millions of rejects come to more than 2 GiB.
    wide = REJECTS.set(0, pa.field("file", pa.large_string()))
    ordered = pa.concat_tables(tables).cast(wide).sort_by([("file", "ascending"), ("line", "ascending")])
    parts = (pa.concat_batches([batch]).cast(REJECTS) for batch in ordered.to_batches(_REJECTS_A_CHUNK))
    return pa.Table.from_batches(parts, REJECTS)
