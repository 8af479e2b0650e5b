"""Checks a version's files against its manifest."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.label_list import stored_labels
from shardline.catalog.manifest import Manifest, Shard, StoredFile, TokenizerFacts
from shardline.catalog.version import Version
from shardline.errors import DatasetError
from shardline.machine import usable_cores
from shardline.spec.shard_schema import IGNORED
from shardline.storage import Store
from shardline.storage.arrow_files import decode_table, tally


def read_tokenizer_file(store: Store, tokenizer: TokenizerFacts, name: str) -> bytes:
    """One file of a stored tokenizer, checked against its hash."""
    data = store.read(key := f"{tokenizer.folder}/{name}")
    if data is None or hashlib.sha256(data).hexdigest() != tokenizer.files[name]:
        raise DatasetError(
            f"{store.uri(key)} is missing or damaged. Delete it if it is there, and build again to restore it."
        )
    return data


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
    for name in manifest.tokenizer.files:
        try:
            read_tokenizer_file(store, manifest.tokenizer, name)
        except DatasetError as error:
            yield str(error)
    if (stored_labels(store) or version.labels)[: len(version.labels)] != version.labels:
        yield f"{store.uri('labels.json')} does not start with this version's labels. Build again to mend it."


def _count(version: Version, file: StoredFile) -> Counter[tuple[str, object]] | str:
    """A shard's classes or a reject file's reasons, or else what is wrong with the file."""
    manifest, uri = version.manifest, version.store.uri(file.path)
    try:
        table = decode_table(version.read(file))
    except DatasetError as error:
        return str(error)
    is_shard = isinstance(file, Shard)
    if is_shard and not _has_declared_columns(table, manifest):
        return f"{uri} does not have the columns that the manifest declares."
    tokens = sum(pc.sum(_lengths(table, each.name)).as_py() for each in manifest.sequences) if is_shard else None
    if (len(table), tokens) != (file.rows, getattr(file, "tokens", None)):
        return f"{uri} does not have the rows or tokens that the manifest states."
    if not isinstance(file, Shard):
        return _tally("reason", table["reason"])
    if file.origins and (problem := _problem_of_origins(version, file, table)):
        return problem
    if not manifest.class_weights:
        return Counter()
    column = manifest.columns_of("classes")[0]
    classes = table[column.name] if column.per == "row" else pc.list_flatten(table[column.name])
    return _tally(file.split, classes.filter(pc.not_equal(classes, IGNORED)))


def _problem_of_origins(version: Version, shard: Shard, table: pa.Table) -> str | None:
    try:
        origins = version.origins_of(shard)
    except DatasetError as error:
        return str(error)
    packing = version.manifest.columns_of("lengths")
    if len(origins) == len(table) and all(
        _lengths(origins, "line").equals(_lengths(table, each.name)) for each in packing
    ):
        return None
    return f"{version.store.uri(shard.path)} does not have one origin for each of its sequences."


def _has_declared_columns(table: pa.Table, manifest: Manifest) -> bool:
    """Each is there, is a list if it should be, and is as long in every row as the column that it follows."""
    columns = manifest.stored_columns
    if not all(
        each.name in table.column_names and pa.types.is_list(table[each.name].type) == (each.per != "row")
        for each in columns
    ):
        return False
    return all(_lengths(table, each.name).equals(_lengths(table, each.follows)) for each in columns if each.follows)


def _lengths(table: pa.Table, name: str) -> pa.ChunkedArray:
    return pc.list_value_length(table[name])


def _tally(group: str, values: pa.ChunkedArray) -> Counter[tuple[str, object]]:
    return Counter({(group, value): count for value, count in tally(values).items()})
