"""CSV, TSV and their relatives."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from shardline.errors import InputError
from shardline.formats import cells as c
from shardline.formats import delimited_scan as scan
from shardline.formats.delimited_scan import Dialect
from shardline.formats.header import Header, find_header
from shardline.formats.preamble import rejects_above
from shardline.formats.records import ColumnType, Records
from shardline.formats.repeated_headers import flag_headers
from shardline.formats.text_stream import TextStream, open_text
from shardline.jit import Array, padded

_ANY_WIDTH = 1 << 30
_NO_COLUMNS = np.zeros(0, np.int64)
_SAMPLE_ROWS = 1000
_ENOUGH_EVIDENCE = 100


def read_delimited(stream: TextStream, usual_delimiter: str = ",") -> Iterator[Records]:
    request = stream.request
    header = find_header(request, stream.head, usual_delimiter)
    if rejects := rejects_above(request, stream.head, header):
        no_rows = [pa.array([], pa.large_string())] * len(request.columns)
        yield Records(np.zeros(0, np.int64), no_rows, rejects, header.start)
    stream.skip(header.end, header.lines)
    column_of = np.full(len(header.names), -1)
    for number, column in enumerate(request.columns):
        if (position := request.position_of(column.name, header.names)) is not None:
            if column_of[position] >= 0:
                raise InputError(f"{request.uri}: the spec names the column {column.name!r} in two spellings. Use one.")
            column_of[position] = number
            request.found.add(column.name)
    if request.missing:
        raise request.lacks(request.missing, header.names)

    dialect, labels = _dialect(stream, header, column_of)
    # Where there are labels, the scanner tells by them whether a quote has joined records.
    quotes_proven = bool(request.layout.quote) or header.quoted or header.delimiter == "\t" or int(labels.sum()) > 1
    doubtful_line = 0
    for records, cells in _scan(stream, dialect, column_of, labels):
        if not quotes_proven:
            quotes_proven = bool((records[:, c.DETAIL] & scan.NEEDS_QUOTES).any())
            doubtful_line = doubtful_line or _first_doubtful_line(stream, records)
        if len(request.found) > 1:  # with one column, a text that spells its name cannot be told from a header
            flag_headers(stream, header, column_of, records, cells)
        yield c.collect(stream, records, cells, request.columns, dialect.quote, dialect.escape)
    if doubtful_line and not quotes_proven:
        raise InputError(
            f"{request.uri}, line {doubtful_line}: a quote spans several lines that each look like a whole record. "
            "Set source.quote to none if quotes are plain text in this file, or to '\"' if this is one record."
        )


def _scan(stream: TextStream, dialect: Dialect, column_of: Array, labels: Array) -> Iterator[tuple[Array, Array]]:
    state = np.array([stream.line, 0])
    position = 0
    while stream.advance(position):
        records, cells = c.scan_buffers(stream.size, len(stream.request.columns))
        position, count = 0, len(records)
        while count == len(records):
            window = stream.text, stream.u64, position, stream.size, stream.final
            count, position = scan.scan_delimited(*window, dialect, column_of, labels, state, records, cells)
            stream.line = int(state[scan.LINE])
            if count:
                yield records[:count], cells[:count]


def _dialect(stream: TextStream, header: Header, column_of: Array) -> tuple[Dialect, Array]:
    """How the file is written, and the labels of its first records."""
    request, layout = stream.request, stream.request.layout
    quote = scan.NO_QUOTE if layout.quote == "none" else ord(layout.quote or '"')
    escape = quote if layout.escape in (None, "none") else ord(layout.escape or "")
    named = max(number for number, name in enumerate(header.names, 1) if name.strip())
    wanted = {field: request.columns[number] for field, number in enumerate(column_of.tolist()) if number >= 0}
    # A stray delimiter shifts cells right. That shows only if the last cell is one that is never empty.
    widest = _ANY_WIDTH if named - 1 in wanted and wanted[named - 1].required else len(header.names)
    label_field = next(
        (field for field, column in wanted.items() if column.type is ColumnType.LABEL and not layout.quote), -1
    )
    dialect = Dialect(
        ord(header.delimiter), quote, escape, header.lone_cr_ends_line, len(header.names), named, widest, label_field
    )

    labels = np.zeros(scan.LABEL_SLOTS, np.uint8)
    details = _sample(stream, dialect, labels)
    if header.delimiter == "\t" and not (
        layout.quote or header.quoted or _shows_quoting(stream, header, dialect, labels)
    ):
        dialect = dialect._replace(quote=scan.NO_QUOTE, escape=scan.NO_QUOTE)
    usual = int(np.bincount(details >> scan.MARK_BITS).argmax()) if len(details) else dialect.width
    ends_empty = np.count_nonzero(details & scan.ENDS_FILLED) < len(details) / 2
    if usual > dialect.width or (usual > named and ends_empty):  # rows end in a delimiter, and nothing belongs after it
        return dialect._replace(width=-1, widest=max(usual, widest)), labels
    return dialect._replace(width=usual) if usual >= named else dialect, labels


def _sample(stream: TextStream, dialect: Dialect, labels: Array) -> Array:
    """The details of the first records, which do not depend on the block size."""
    text, size = padded(stream.head), len(stream.head)
    records, cells = c.scan_buffers(min(size, _SAMPLE_ROWS), 0)
    window = text, text.view(np.int64), 0, size, stream.head_is_all
    count, _ = scan.scan_delimited(*window, dialect, _NO_COLUMNS, labels, np.zeros(2, np.int64), records, cells)
    return records[:count, c.DETAIL]


def _shows_quoting(stream: TextStream, header: Header, dialect: Dialect, labels: Array) -> bool:
    """Whether a tab-separated file quotes its fields, going by how it uses quote characters."""
    if stream.head_is_all and b'"' not in stream.head:
        return False
    needed = stray = quoted = total = 0
    with open_text(stream.request) as again:
        again.skip(header.end, header.lines)
        for records, _ in _scan(again, dialect, _NO_COLUMNS, labels.copy()):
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
