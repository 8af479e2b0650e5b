"""The files of records that were set aside."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardline.catalog.manifest import StoredFile
from shardline.catalog.origins import ORIGINS, spell_origin
from shardline.catalog.tables import publish_table
from shardline.storage import Store
from shardline.storage.arrow_files import GROUP_BYTES, decode_table
from shardline.storage.base import Data

WINNER = pa.struct([*ORIGINS, ("gone", pa.bool_())])
"""The record that beat another. If it is `gone`, it was in that place when an earlier version was built."""
REJECTS = pa.schema(
    {
        "file": pa.string(),
        "line": pa.int64(),
        "reason": pa.string(),
        "record": pa.large_string(),
        "item": pa.int32(),
        "beaten_by": WINNER,
    }
)
_REJECTS_A_CHUNK = 1 << 20


def publish_rejects(store: Store, rejects: pa.Table) -> list[StoredFile]:
    if not len(rejects):
        return []
    size = pc.sum(pc.binary_length(rejects["record"]), min_count=0).as_py() + 100 * len(rejects)
    pq.write_table(
        rejects.replace_schema_metadata().combine_chunks(),  # so that the same rows give the same bytes
        sink := pa.BufferOutputStream(),
        row_group_size=max(1, len(rejects) * GROUP_BYTES // size),
        compression="zstd",
        use_dictionary=["file", "reason", "item", "beaten_by.file", "beaten_by.item"],
        write_statistics=False,
    )
    return [publish_table(store, "rejects", [sink.getvalue()], "parquet", len(rejects))]


def decode_rejects(data: Data) -> pa.Table:
    table = decode_table(data)
    if "beaten_by" in table.column_names:
        return table
    # As format 1 wrote it. Later versions share such files, for kept days.
    added = [pa.repeat(pa.scalar(1, pa.int32()), len(table)), pa.nulls(len(table), WINNER)]
    return pa.table([*table.columns, *added], schema=REJECTS)


def sorted_rejects(tables: Iterable[pa.Table]) -> pa.Table:
    # Sorted with wide offsets, since the names of many millions of rejects come to more than 2 GiB.
    file = pa.field("file", pa.large_string())
    wide = REJECTS.set(0, file).set(5, pa.field("beaten_by", pa.struct([file, *WINNER.fields[1:]])))
    ordered = pa.concat_tables(tables).cast(wide).sort_by([(name, "ascending") for name in ORIGINS.names])
    parts = (pa.concat_batches([batch]).cast(REJECTS) for batch in ordered.to_batches(_REJECTS_A_CHUNK))
    return pa.Table.from_batches(parts, REJECTS)


def spell_winner(winner: Mapping[str, Any] | None) -> str:
    if winner is None:
        return ""
    return spell_origin(winner) + (" of an earlier version" if winner["gone"] else "")
