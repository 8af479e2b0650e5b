"""Puts a question to each of a version's shards and files of rejects that may answer it."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import RecordFile, Shard
from shardline.catalog.origins import ORIGINS, by_sequence
from shardline.catalog.rejects import WINNER, decode_rejects
from shardline.catalog.version import Version
from shardline.commands.why.questions import AtLine, Question
from shardline.machine import usable_cores
from shardline.spec.base import SPLITS
from shardline.threads import ahead

_OF_ROWS = {"shard": pa.int64(), "row": pa.int64(), "sequence": pa.int64(), "only_raw": pa.bool_()}
_FOUND = pa.schema(
    [*ORIGINS, ("fate", pa.string()), *_OF_ROWS.items(), ("record", pa.large_string()), ("beaten_by", WINNER)]
)
_MOST_THREADS = 4


def find(version: Version, question: Question) -> pa.Table:
    """A row for each record: those of train first, then of the other splits, then the rejects."""
    manifest = version.manifest
    shards = sorted(enumerate(manifest.shards), key=lambda pair: SPLITS.index(pair[1].split))
    searches = [partial(_in_shard, version, question, *pair) for pair in shards if question.may_be_in(pair[1].span)]
    searches += [
        partial(_in_rejects, version, question, file) for file in manifest.rejects if question.may_be_in(file.span)
    ]
    tables = _in_threads(lambda search: search(), searches)
    return pa.concat_tables([_FOUND.empty_table(), *tables], promote_options="default")


def _in_shard(version: Version, question: Question, number: int, shard: Shard) -> pa.Table:
    origins = by_sequence(version.origins_of(shard))
    starts = _example_starts(origins)
    origins = origins.take(starts)
    stored = question.in_shard(shard, starts)
    examples = np.flatnonzero(question.among(origins) | (False if stored is None else stored))
    found = origins.take(examples)
    for name, column in {
        "fate": pa.repeat(shard.split, len(found)),
        "shard": pa.repeat(number, len(found)),
        "sequence": pa.array(starts[examples]),
        "only_raw": pa.array(
            ~stored[examples] if stored is not None and question.of_words else np.zeros(len(found), bool)
        ),
    }.items():
        found = found.append_column(name, column)
    return found.sort_by([(name, "ascending") for name in ORIGINS.names])


def _example_starts(origins: pa.Table) -> np.ndarray:
    """The sequences that start an example, and do not go on with the one before."""
    same = [pc.equal(origins[name][1:], origins[name][:-1]).to_numpy() for name in ORIGINS.names]
    return np.flatnonzero(np.append(True, ~np.logical_and.reduce(same)))


def _in_rejects(version: Version, question: Question, file: RecordFile) -> pa.Table:
    rejects = decode_rejects(version.read(file))
    found = rejects.filter(question.among(rejects) | question.in_records(rejects["record"]))
    return found.rename_columns({"reason": "fate"})


def last_line_before(version: Version, place: AtLine) -> int | None:
    """Where the record starts that a line may be part of."""

    def lines_of(file: RecordFile) -> pa.ChunkedArray:
        table = by_sequence(version.origins_of(file)) if isinstance(file, Shard) else decode_rejects(version.read(file))
        return table.filter((pc.field("file") == place.uri) & (pc.field("line") < place.line))["line"]

    files = [file for file in (*version.manifest.shards, *version.manifest.rejects) if place.in_files(file.span)]
    # A unit that has only this file's records, and ends before the line, rules out all that end sooner.
    ends = [file.span.lines[1] for file in files if file.span and file.span.lines and len(set(file.span.files)) == 1]
    least = max((end for end in ends if end < place.line), default=0)
    near = [
        each
        for each in files
        if not (lines := each.span and each.span.lines) or (lines[0] < place.line and least <= lines[1])
    ]
    return max(filter(None, (pc.max(lines).as_py() for lines in _in_threads(lines_of, near))), default=None)


def _in_threads[T, R](work: Callable[[T], R], items: list[T]) -> Iterator[R]:
    return ahead(work, items, min(usable_cores(), _MOST_THREADS))
