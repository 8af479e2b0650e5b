"""A file's column names, for when there is no spec yet to say which to look for."""

import csv
import json
import re
from contextlib import suppress

import pyarrow.parquet as pq

from shardline.formats import parquet
from shardline.formats.json_records import STARTS_LIKE_JSON, field_paths
from shardline.formats.records import Request
from shardline.formats.text_stream import TextStream

_LINES = 50


def column_names(request: Request) -> list[str]:
    """Empty for plain text."""
    with request.open() as file:
        if file.read(len(parquet.MAGIC)) == parquet.MAGIC:
            return list(pq.read_schema(file).names)
        file.seek(0)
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
    lines = [line[: 1 << 16] for line in text.splitlines()[:_LINES] if line.strip()]
    for line in lines if is_table else lines[:1]:  # the first that is not a title
        cells = max((next(csv.reader([line], delimiter=each)) for each in (",;\t|" if is_table else "\t")), key=len)
        if len(cells := [cell.strip() for cell in cells if cell.strip()]) > 1:
            return list(dict.fromkeys(cells))
    return [lines[0].strip('" ')] if is_table and lines else []
