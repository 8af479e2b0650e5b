"""Rows and records in the form of a reject file."""

from collections import Counter

import pyarrow as pa

from shardline.catalog.origins import origins_of
from shardline.catalog.rejects import REJECTS, WINNER
from shardline.formats import Reject
from shardline.formats.json_text import json_column
from shardline.spec.base import is_internal
from shardline.storage.arrow_files import tally

_BYTES_AT_ONCE = 4 << 20


def rejects_of_rows(rows: pa.Table, reasons: pa.Array, winners: pa.Array | None = None) -> pa.Table:
    """A row that was parsed is recorded as a JSON object of the columns that the spec names."""
    own = rows.select([name for name in rows.column_names if not is_internal(name)])
    step = 1 + len(own) * _BYTES_AT_ONCE // max(own.nbytes, 1)
    records = pa.chunked_array([_as_json(own[at : at + step]) for at in range(0, len(own), step)], pa.large_string())
    file, line, item = origins_of(rows).columns
    winners = pa.nulls(len(rows), WINNER) if winners is None else winners
    return pa.table([file, line, reasons, records, item, winners], names=REJECTS.names).cast(REJECTS)


def _as_json(rows: pa.Table) -> pa.Array:
    names, cells = rows.column_names, zip(*(column.to_numpy() for column in rows.columns), strict=True)
    return json_column(dict(zip(names, row, strict=True)) for row in cells)


def rejects_of_records(rejects: list[tuple[str, Reject]]) -> pa.Table:
    """A record that could not be parsed is recorded as it stands in the file."""
    columns = zip(*((uri, *reject, None) for uri, reject in rejects), strict=True)
    return pa.table(list(map(list, columns)), schema=REJECTS) if rejects else REJECTS.empty_table()


def count_reasons(rejects: pa.Table) -> Counter[str]:
    return tally(rejects["reason"])
