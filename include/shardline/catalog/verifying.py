"""Checks a version's files against its manifest."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.label_list import stored_labels
from shardline.catalog.manifest import Shard, StoredFile
from shardline.catalog.version import Version
from shardline.errors import DatasetError
from shardline.machine import usable_cores
from shardline.storage.arrow_files import decode_table


def problems_of(version: Version) -> Iterator[str]:
    manifest, store = version.manifest, version.store
    counted: Counter[tuple[str, object]] = Counter()
    unreadable = False
    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        for result in pool.map(lambda file: _count(version, file), (*manifest.shards, *manifest.rejects)):
            if isinstance(result, str):
                unreadable = True
                yield result
            else:
                counted += result

    stated: Counter[tuple[str, object]] = Counter({("reason", name): n for name, n in manifest.rows.set_aside.items()})
    for split, counts in manifest.class_weights.counts.items() if manifest.class_weights else ():
        stated.update({(split, label): count for label, count in enumerate(counts)})
    if not unreadable and counted != stated:
        yield "The manifest's counts of classes or of reasons differ from those of its files."
    rows = manifest.rows
    if rows.read != rows.kept + sum(rows.set_aside.values()) or rows.kept != sum(manifest.splits.values()):
        yield "The manifest's records read are not its rows kept plus its rows set aside."
    for name, digest in manifest.tokenizer.files.items():
        if hashlib.sha256(store.read(key := f"{manifest.tokenizer.folder}/{name}") or b"").hexdigest() != digest:
            yield f"{store.uri(key)} is missing or damaged. Delete it if it is there, and build again to restore it."
    if (stored_labels(store) or version.labels)[: len(version.labels)] != version.labels:
        yield f"{store.uri('labels.json')} does not start with this version's labels. Build again to mend it."


def _count(version: Version, file: StoredFile) -> Counter[tuple[str, object]] | str:
    try:
        table = decode_table(version.read(file))
    except DatasetError as error:
        return str(error)
    is_shard = isinstance(file, Shard)
    tokens = pc.sum(pc.list_value_length(table["input_ids"])).as_py() if is_shard else None
    if (len(table), tokens) != (file.rows, getattr(file, "tokens", None)):
        return f"{version.store.uri(file.path)} does not have the rows or tokens that the manifest states."
    if is_shard and not version.labels:
        return Counter()
    group, values = (file.split, table["labels"]) if isinstance(file, Shard) else ("reason", table["reason"])
    values = pc.list_flatten(values) if pa.types.is_list(values.type) else values
    return Counter({(group, each["values"]): each["counts"] for each in values.value_counts().to_pylist()})
