"""Stores a shard and the files that go with it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.artifacts.cache import Artifacts
from shardline.artifacts.descriptors import SourcePlan
from shardline.catalog.manifest import Shard, StoredFile
from shardline.catalog.origins import encode_origins
from shardline.catalog.tables import publish_table
from shardline.spec.base import SplitName
from shardline.spec.shard_schema import IGNORED, SEQ_LENGTHS, ShardSchema
from shardline.storage import Store
from shardline.storage.arrow_files import encode_arrow
from shardline.storage.parquet import encode_parquet


def publish_shard(
    store: Store, plan: SourcePlan, split: SplitName, table: pa.Table, origins: pa.Table, examples: int
) -> Shard:
    file_format = plan.spec.output.format
    widened = _widened(table, plan.stored_schema).replace_schema_metadata()
    # In one chunk, so that the same rows give the same bytes.
    parts = encode_parquet(widened) if file_format == "parquet" else encode_arrow(widened.combine_chunks())
    stored = publish_table(store, "shards", parts, file_format, len(table))
    return Shard(
        **stored.model_dump(),
        split=split,
        examples=examples,
        tokens=sum(pc.sum(pc.list_value_length(table[each.name])).as_py() for each in plan.shard_schema.sequences),
        origins=publish_origins(store, origins),
    )


def publish_origins(store: Store, origins: pa.Table) -> StoredFile:
    return publish_table(store, "origins", encode_origins(origins), "parquet", len(origins))


def store_identities(artifacts: Artifacts, identities: pa.Table) -> str:
    return artifacts.put("cache/identities", encode_arrow(identities))


def _widened(table: pa.Table, schema: ShardSchema) -> pa.Table:
    """With the labels that running text does without, unless it is mixed with sources that have their own."""
    for position, column in enumerate(schema.stored_columns):
        if column.name not in table.column_names and column.follows:
            ids = table[column.follows].combine_chunks()
            labels = ids.flatten().to_numpy().copy()
            if schema.packed:  # or a sequence's first token would be predicted from the one before
                lengths = pc.list_flatten(table[SEQ_LENGTHS.name]).to_numpy()
                labels[np.cumsum(lengths) - lengths] = IGNORED
            table = table.add_column(
                position, column.name, pa.ListArray.from_arrays(pc.subtract(ids.offsets, ids.offsets[0]), labels)
            )
    return table
