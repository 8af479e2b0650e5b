"""CSV, TSV and their relatives."""

from collections.abc import Iterator

import numpy as np

from shardline.errors import InputError
from shardline.formats import cells as c
from shardline.formats import delimited_scan as scan
from shardline.formats.delimited_scan import Dialect
from shardline.formats.header import Header, find_header
from shardline.formats.records import Records
from shardline.formats.text_stream import TextStream, open_text
from shardline.jit import Array, padded

_ANY_WIDTH = 1 << 30
_SAMPLE_ROWS = 1000
_ENOUGH_EVIDENCE = 100


def read_delimited(stream: TextStream, usual_delimiter: str = ",") -> Iterator[Records]:
    request = stream.request
    header = find_header(request, stream.head, usual_delimiter)
    stream.skip(header.end, header.lines)
    column_of = np.full(len(header.names), -1)
    names = []
    for number, column in enumerate(request.columns):
        position = request.position_of(column.name, header.names)
        names.append(b"" if position is None else header.names[position].encode())
        if position is not None:
            if column_of[position] >= 0:
                raise InputError(f"{request.uri}: the spec names the column {column.name!r} in two spellings. Use one.")
            column_of[position] = number
            request.found.add(column.name)
    name_bytes, name_offsets = padded(*names), np.cumsum([0, *map(len, names)])

    dialect = _dialect(stream, header, column_of)
    # With one column, a text that spells its name cannot be told from a header.
    headers_show = len(request.found) > 1
    quotes_proven = bool(request.layout.quote) or header.quoted or header.delimiter == "\t"
    doubtful_line = 0
    for records, cells in _scan(stream, dialect, column_of):
        if not quotes_proven:
            quotes_proven = bool((records[:, c.DETAIL] & scan.NEEDS_QUOTES).any())
            doubtful_line = doubtful_line or _first_doubtful_line(stream, records)
        if headers_show:
            scan.flag_headers(stream.text, records, cells, name_bytes, name_offsets)
        yield c.collect(stream, records, cells, request.columns, dialect.quote, dialect.escape)
    if doubtful_line and not quotes_proven:
        raise InputError(
            f"{request.uri}, line {doubtful_line}: a quote spans several lines that each look like a whole record. "
            "Set source.quote to none if quotes are plain text in this file, or to '\"' if this is one record."
        )


def _scan(stream: TextStream, dialect: Dialect, column_of: Array) -> Iterator[tuple[Array, Array]]:
    state = np.array([stream.line, 0])
    position = 0
    while stream.advance(position):
        records, cells = c.scan_buffers(stream.size, len(stream.request.columns))
        position, count = 0, len(records)
        while count == len(records):
            count, position = scan.scan_delimited(
                stream.text,
                stream.words,
                position,
                stream.size,
                stream.final,
                dialect,
                column_of,
                state,
                records,
                cells,
            )
            stream.line = int(state[scan.LINE])
            if count:
                yield records[:count], cells[:count]


def _dialect(stream: TextStream, header: Header, column_of: Array) -> Dialect:
    request, layout = stream.request, stream.request.layout
    quote = scan.NO_QUOTE if layout.quote == "none" else ord(layout.quote or '"')
    escape = quote if layout.escape in (None, "none") else ord(layout.escape or "")
    named = max(number for number, name in enumerate(header.names, 1) if name.strip())
    # A stray delimiter shifts cells right. That shows only if the last cell is one that is never empty.
    shift_shows = column_of[named - 1] >= 0 and request.columns[column_of[named - 1]].required
    widest = _ANY_WIDTH if shift_shows else len(header.names)
    dialect = Dialect(ord(header.delimiter), quote, escape, header.lone_cr_ends_line, len(header.names), named, widest)

    if header.delimiter == "\t" and not (layout.quote or header.quoted or _shows_quoting(stream, header, dialect)):
        dialect = dialect._replace(quote=scan.NO_QUOTE, escape=scan.NO_QUOTE)
    widths = _sample(stream, dialect) >> scan.MARK_BITS
    usual = int(np.bincount(widths).argmax()) if len(widths) else dialect.width
    if usual > dialect.width:  # every row ends in a delimiter that the header lacks
        return dialect._replace(width=-1, widest=max(usual, widest))
    return dialect._replace(width=usual) if usual >= named else dialect


def _sample(stream: TextStream, dialect: Dialect) -> Array:
    """The details of the first records, which do not depend on the block size."""
    text, size = padded(stream.head), len(stream.head)
    records, cells = c.scan_buffers(min(size, _SAMPLE_ROWS), 0)
    no_columns, state = np.zeros(0, np.int64), np.zeros(2, np.int64)
    count, _ = scan.scan_delimited(
        text, text.view(np.int64), 0, size, stream.head_is_all, dialect, no_columns, state, records, cells
    )
    return records[:count, c.DETAIL]


def _shows_quoting(stream: TextStream, header: Header, dialect: Dialect) -> bool:
    """Tab-separated files come with and without quoting. Tell which by how this one uses its quotes."""
    if stream.head_is_all and b'"' not in stream.head:
        return False
    needed = stray = quoted = total = 0
    with open_text(stream.request) as again:
        again.skip(header.end, header.lines)
        for records, _ in _scan(again, dialect, np.zeros(0, np.int64)):
            marks = records[:, c.DETAIL]
            is_stray = marks & (scan.STRAY_QUOTE | scan.SWALLOWS_LINES) != 0
            is_needed = ~is_stray & (marks & scan.NEEDS_QUOTES != 0)
            # Stop at the same record whatever the block size.
            count = int(np.searchsorted(np.cumsum(is_stray | is_needed), _ENOUGH_EVIDENCE - needed - stray)) + 1
            stray += int(is_stray[:count].sum())
            needed += int(is_needed[:count].sum())
            quoted += int((marks[:count] & scan.QUOTED != 0).sum())
            total += len(marks[:count])
            if needed + stray >= _ENOUGH_EVIDENCE:
                break
    return not stray or needed > stray or (quoted > total / 2 and quoted > 2 * stray)


def _first_doubtful_line(stream: TextStream, records: Array) -> int:
    for start, stop, line, _, _ in records[records[:, c.DETAIL] & scan.SWALLOWS_LINES != 0].tolist():
        if len(stream.text[start:stop].tobytes().splitlines()) > 2:
            return int(line)
    return 0
