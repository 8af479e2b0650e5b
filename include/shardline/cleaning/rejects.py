"""Rows and records in the form of a reject file."""

from collections import Counter
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.origins import origins_of
from shardline.catalog.rejects import REJECTS, WINNER
from shardline.cleaning.joining import joined
from shardline.formats import Reject
from shardline.formats.json_text import json_escaped
from shardline.reasons import Reason
from shardline.spec.base import is_internal
from shardline.storage.arrow_files import tally

_BYTES_AT_ONCE = 4 << 20
_NEVER_SHOWN = [Reason.ERASED, Reason.FILTER_HOOK]
_WITHHELD = "(withheld)"


def rejects_of_rows(rows: pa.Table, reasons: pa.Array, winners: pa.Array | None = None) -> pa.Table:
    """A row that was parsed is recorded as a JSON object of the columns that the spec names."""
    own = rows.select([name for name in rows.column_names if not is_internal(name)])
    step = 1 + len(own) * _BYTES_AT_ONCE // max(own.nbytes, 1)
    records = pa.chunked_array([_as_json(own[at : at + step]) for at in range(0, len(own), step)], pa.large_string())
    file, line, item = origins_of(rows).columns
    winners = pa.nulls(len(rows), WINNER) if winners is None else winners
    rejects = pa.table([file, line, reasons, records, item, winners], names=REJECTS.names).cast(REJECTS)
    return withheld(rejects, pc.is_in(rejects["reason"], pa.array(_NEVER_SHOWN, pa.string())))


def withheld(rejects: pa.Table, which: Any) -> pa.Table:
    """The rejects, with no content where a mask says so."""
    records = pc.if_else(which, pa.scalar(_WITHHELD, pa.large_string()), rejects["record"])
    return rejects.set_column(REJECTS.get_field_index("record"), REJECTS.field("record"), records)


def _as_json(rows: pa.Table) -> pa.Array:
    """What orjson would write for each row, without an object for each cell."""
    pieces: list[str | pa.Array] = []
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        cells = joined('"', json_escaped(column), '"').fill_null("null")
        pieces += [f"{',' if pieces else '{'}{orjson.dumps(name).decode()}:", cells]
    return joined(*pieces, "}")


def rejects_of_records(rejects: list[tuple[str, Reject]]) -> pa.Table:
    """A record that could not be parsed is recorded as it stands in the file."""
    columns = zip(*((uri, *reject, None) for uri, reject in rejects), strict=True)
    return pa.table(list(map(list, columns)), schema=REJECTS) if rejects else REJECTS.empty_table()


def count_reasons(rejects: pa.Table) -> Counter[str]:
    return tally(rejects["reason"])
