"""A file's column names, for when there is no spec yet to say which to look for."""

import csv
import io
import json
import re
from contextlib import suppress
from itertools import islice

from shardline.formats.json_records import STARTS_LIKE_JSON, field_paths
from shardline.formats.parquet import is_parquet, parquet_columns
from shardline.formats.records import ReadRequest
from shardline.formats.text_stream import TextStream

_LINES = 50
_LONGEST_NAME_WORDS = 5


def column_names(request: ReadRequest) -> list[str]:
    """Empty for plain text."""
    with request.open() as file:
        if is_parquet(file):
            return parquet_columns(request, file)
        head = TextStream(request, file).head
    text = head.decode(errors="ignore")
    if STARTS_LIKE_JSON.match(head):
        names: dict[str, None] = {}
        position = 0
        with suppress(ValueError, RecursionError):
            for _ in range(_LINES):
                record, position = json.JSONDecoder().raw_decode(text, text.index("{", position))
                names |= dict.fromkeys(field_paths(record))
        return list(names)
    is_table = re.search(r"\.[ct]sv(\.\w+)?$", request.uri, re.IGNORECASE)
    rows = max((_rows(text, each) for each in (",;\t|" if is_table else "\t")), key=_width_of_header)
    for row in rows if is_table else rows[:1]:  # the first that is not a title
        if len(row) > 1 and _looks_like_names(row):
            return list(dict.fromkeys(row))
    return rows[0][:1] if is_table and rows else []


def _rows(text: str, delimiter: str) -> list[list[str]]:
    records = islice(csv.reader(io.StringIO(text[: 1 << 16], newline=""), delimiter=delimiter), _LINES)
    return list(filter(None, ([" ".join(cell.split()) for cell in record if cell.strip()] for record in records)))


def _looks_like_names(cells: list[str]) -> bool:
    return all(len(cell.split()) <= _LONGEST_NAME_WORDS for cell in cells)


def _width_of_header(rows: list[list[str]]) -> int:
    return next((len(row) for row in rows if len(row) > 1 and _looks_like_names(row)), 0)
