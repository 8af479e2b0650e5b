"""The tables of a version: shards and rejects."""

import hashlib
from collections.abc import Iterable

import pyarrow as pa

from shardline.catalog.manifest import StoredFile
from shardline.storage import Store
from shardline.storage.arrow_files import FileFormat, encode_table

FILE, LINE = "__file__", "__line__"
"""The columns of cleaned rows that say where each was read."""
REJECTS = pa.schema({"file": pa.string(), "line": pa.int64(), "reason": pa.string(), "record": pa.large_string()})
_REJECTS_A_CHUNK = 1 << 20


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
