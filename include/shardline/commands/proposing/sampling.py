"""The first records of a few files, with every column that they have."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import NamedTuple

from shardline.errors import InputError
from shardline.formats import Column, ColumnType, ReadRequest
from shardline.formats.batches import BatchReader
from shardline.formats.json_records import field_paths
from shardline.formats.names import fold_name
from shardline.formats.peeking import column_names
from shardline.formats.source_code import is_named_as_code, suffix_of
from shardline.spec.layout import Layout
from shardline.storage import open_source
from shardline.storage.listing import ListedFile

_MOST_FILES, _LAST_DAYS, _MOST_RECORDS = 12, 3, 10_000
_ENVELOPE = ("after", "source")

Record = dict[str, str]
"""The cells that are not empty."""


class FileSample(NamedTuple):
    file: ListedFile
    names: list[str]
    records: list[Record]
    unparsed: int


def sample_file(file: ListedFile, layout: Layout, rare_names: Iterable[str] = ()) -> FileSample:
    """`rare_names` are looked for even if the first records lack them."""
    request = ReadRequest(file.uri, partial(open_source(file.root).open, file.entry), [], layout)
    names = layout.columns or ([] if is_named_as_code(file.uri) else column_names(request))
    sample = _read(file, layout, names, rare_names)
    if suffix_of(file.uri) == "parquet" and {"op", "after"} <= set(sample.names):  # Debezium's rows are structs
        with suppress(ValueError, AttributeError):
            structs = ((name, each[name]) for each in sample.records[:50] for name in _ENVELOPE if name in each)
            paths = [path for name, cell in structs for path in field_paths(json.loads(cell), f"{name}.")]
            return _read(file, layout, ["op", *dict.fromkeys(paths)], ())
    if suffix_of(file.uri) == "parquet" and "translation" in sample.names:  # a struct with a field for each language
        with suppress(ValueError, AttributeError, KeyError):
            paths = list(field_paths(json.loads(sample.records[0]["translation"]), "translation."))
            return _read(file, layout, [*paths, *(name for name in names if name != "translation")], rare_names)
    return sample


def _read(file: ListedFile, layout: Layout, names: list[str], rare_names: Iterable[str]) -> FileSample:
    columns = [Column(name, ColumnType.ANYTHING, required=number == 0) for number, name in enumerate(names)]
    if columns:
        rare = {fold_name(name): name for name in rare_names}
        rare = {folded: name for folded, name in rare.items() if folded not in map(fold_name, names)}
        columns += [Column(name, ColumnType.ANYTHING, required=False) for name in rare.values()]
    columns = columns or [Column("text")]
    names = [column.name for column in columns]
    for batch in BatchReader(columns, layout, plain_text=columns == [Column("text")]).batches([file]):
        rows = batch.records.select(names)[:_MOST_RECORDS].to_pylist()
        records = [{name: cell for name, cell in row.items() if cell} for row in rows]
        filled = set[str]().union(*records)
        unparsed = len(batch.unparsed) * max(len(rows), 1) // max(len(batch.records), 1)
        return FileSample(file, [name for name in names if name in filled], records, unparsed)
    return FileSample(file, [], [], 0)


def sample_files(files: Sequence[ListedFile], layout: Layout, rare_names: Sequence[str] = ()) -> list[FileSample]:
    """Of the first day and the last few, in the order in which a build reads them."""
    by_day: dict[date, list[ListedFile]] = defaultdict(list)
    for file in files:
        if file.entry.size:
            by_day[file.day or date.min].append(file)
    days = sorted(by_day)
    days = days[:1] + days[1:][-_LAST_DAYS:]
    samples = []
    for day in days:
        count, found = _MOST_FILES // len(days), by_day[day]
        for file in found if len(found) <= count else found[: count - count // 2] + found[-(count // 2) :]:
            with suppress(InputError):  # a build will say what is wrong with it
                samples.append(sample_file(file, layout, rare_names))
    return [sample for sample in samples if sample.records]
