"""Shards on this machine's disk, checked and ready to memory-map."""

import numpy as np
import pyarrow as pa

from shardline.catalog.manifest import Shard
from shardline.catalog.tables import decode_table, encode_arrow
from shardline.catalog.version import Version
from shardline.machine import cached_folder


def local_copy(version: Version, shard: Shard) -> str:
    """The path of the shard as an Arrow stream, with the columns that `load` gives."""
    classes = len(version.labels) if version.manifest.multi_label else 0
    folder = cached_folder(
        f"shards/{shard.sha256[:32]}-{version.manifest.kind}-{classes}",
        lambda draft: (draft / "rows.arrow").write_bytes(encode_arrow(training_rows(version, shard))),
    )
    return str(folder / "rows.arrow")


def training_rows(version: Version, shard: Shard) -> pa.Table:
    """A shard's rows with what is not stored because it follows from them."""
    table = decode_table(version.read(shard)).combine_chunks()
    # Parquet renames the items of lists.
    types = [pa.list_(each.value_type) if pa.types.is_list(each) else each for each in table.schema.types]
    table = table.cast(pa.schema(zip(table.column_names, types, strict=True)))
    ids = table["input_ids"].chunk(0)
    table = table.add_column(
        1, "attention_mask", pa.ListArray.from_arrays(ids.offsets, np.ones(len(ids.values), np.int8))
    )
    if version.manifest.kind == "text" and not version.manifest.fill_rate:
        table = table.add_column(2, "labels", ids)
    if version.manifest.multi_label:
        position = table.column_names.index("labels")
        table = table.set_column(position, "labels", _multi_hot(table["labels"].chunk(0), len(version.labels)))
    return table


def _multi_hot(labels: pa.ListArray, classes: int) -> pa.Array:
    hot = np.zeros((len(labels), classes), np.float32)
    hot[labels.value_parent_indices(), labels.flatten()] = 1
    return pa.FixedSizeListArray.from_arrays(hot.ravel(), classes)
