"""A version as a `datasets.DatasetDict`."""

import os
from concurrent.futures import ThreadPoolExecutor

from datasets import ClassLabel, Dataset, DatasetDict, DatasetInfo, Features
from datasets.table import MemoryMappedTable, concat_tables

from shardline.catalog.version import Version, open_version
from shardline.frozen import key_of
from shardline.training.resampling import resampled_rows
from shardline.training.shard_cache import local_copy

_DOWNLOADS_AT_ONCE = 4


def load(uri: str | os.PathLike[str], version: str = "latest", *, resample: bool = True) -> DatasetDict:
    """The splits of a published version, memory-mapped. An empty split is left out."""
    opened = open_version(uri, version)
    splits = DatasetDict({split: _load_split(opened, split) for split in opened.manifest.splits})
    weights = opened.manifest.class_weights
    if resample and weights and weights.resampling:
        rows = resampled_rows(splits["train"].data["labels"].to_numpy(), weights.resampling)
        splits["train"] = splits["train"].select(rows, keep_in_memory=True)
    return splits


def _load_split(version: Version, split: str) -> Dataset:
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        paths = list(pool.map(lambda shard: local_copy(version, shard), version.manifest.shards_of(split)))
    table = concat_tables([MemoryMappedTable.from_file(path) for path in paths])
    features = Features.from_arrow_schema(table.schema)
    if version.labels and not version.manifest.multi_label:
        features["labels"] = ClassLabel(names=version.labels)
    info = DatasetInfo(features=features, dataset_name=version.manifest.name)
    return Dataset(table, info, split=split, fingerprint=key_of(version.id, split))
