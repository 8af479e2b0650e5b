"""Searches the raw files that a version was built from, where they are still as they were."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from shardline.catalog.manifest import SourceFile
from shardline.catalog.origins import ORIGINS, origins_of
from shardline.catalog.version import Version
from shardline.cleaning.rejects import rejects_of_records
from shardline.commands.why.matching import Value, Words
from shardline.errors import DatasetError, ShardlineError
from shardline.formats import Column, ColumnType
from shardline.formats.batches import BatchReader, RawBatch
from shardline.formats.names import fold_name
from shardline.kinds import kind_of
from shardline.machine import usable_cores
from shardline.spec import Spec
from shardline.spec.mix import validated
from shardline.storage import ObjectInfo
from shardline.storage.base import FileChanged
from shardline.storage.listing import ListedFile
from shardline.threads import ahead

_MOST_THREADS = 8


class RawMatches(NamedTuple):
    origins: pa.Table
    failures: dict[str, str]
    """Why a file could not be searched, by its URI."""


def search_raw_files(version: Version, wanted: Words | Value) -> RawMatches:
    """For a value in its column, or for words in all that the spec names."""
    manifest, matches, columns = version.manifest.input_of(labels=False), [], set[str]()
    try:
        parts = validated(manifest.spec).parts
    except ValidationError:
        failures = {file.uri: "this release cannot read its spec" for file in manifest.sources}
        return RawMatches(ORIGINS.empty_table(), failures)
    for name, spec in parts.items():
        matches.append(_search(spec, [file for file in manifest.sources if file.source == name], wanted, columns))
    failures = dict(sorted(failure for each in matches for failure in each.failures.items()))
    if isinstance(wanted, Value) and fold_name(wanted.column) not in map(fold_name, columns) and not failures:
        raise DatasetError(f"No file of version {version.id} has a column {wanted.column!r}. Check its name.")
    return RawMatches(pa.concat_tables(each.origins for each in matches), failures)


def _search(spec: Spec, sources: list[SourceFile], wanted: Words | Value, present: set[str]) -> RawMatches:
    """Adds the columns that it finds to `present`."""
    column, kind, failures = wanted.column if isinstance(wanted, Value) else None, kind_of(spec), {}
    # With the build's own columns, so that records are told apart as they were then.
    columns, names = kind.columns, [each.name for each in kind.columns]
    if spec.source_name:  # which may be one without groups
        columns = [each._replace(required=False) if each.name == spec.split.group_by else each for each in columns]
    if column:
        column = next((name for name in names if fold_name(name) == fold_name(column)), column)
        columns += [] if column in names else [Column(column, ColumnType.KEY, required=False)]
        names = [column]

    def matches(batch: RawBatch) -> pa.Table:
        mask = np.logical_or.reduce([wanted.in_cells(batch.records[name]) for name in names])
        unparsed = rejects_of_records(batch.unparsed)
        unparsed = unparsed.filter(wanted.in_records(unparsed["record"])).select(ORIGINS.names)
        return pa.concat_tables([origins_of(batch.records).filter(mask).cast(ORIGINS), unparsed])

    def search(file: SourceFile) -> list[pa.Table]:
        root, _, key = file.uri.rpartition("/")
        listed = ListedFile(root or "/", ObjectInfo(key, file.size, file.pin), file.day)
        reader = BatchReader(columns, spec.source.layout, kind.reads_plain_text)
        try:
            return list(map(matches, reader.batches([listed])))
        except ShardlineError as error:
            failures[file.uri] = "deleted or changed since the build" if isinstance(error, FileChanged) else str(error)
            return []
        finally:
            present.update(*reader.found.values())

    found = [table for tables in ahead(search, sources, min(usable_cores(), _MOST_THREADS)) for table in tables]
    return RawMatches(pa.concat_tables([ORIGINS.empty_table(), *found]), failures)
