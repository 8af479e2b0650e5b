"""Finds the records and wanted cells of CSV and its relatives.

Library parsers do not give a bad record's true line, and let one open quote swallow the records after it.
"""

from typing import NamedTuple

from shardline.formats import cells as c
from shardline.formats.cells import CR, LF, SPACE
from shardline.formats.records import MAX_RECORD_BYTES
from shardline.jit import Array, at, kernel, step

NO_QUOTE = 0

# A record's DETAIL is its field count, above these marks of how it uses quotes.
QUOTED, NEEDS_QUOTES, STRAY_QUOTE, SWALLOWS_LINES, _CLOSES_UNOPENED, _HAS_CONTENT, _SPILLS = (1 << n for n in range(7))
MARK_BITS = 8
_BROKEN, _NEED_MORE = -1, -2

# What a scan carries over to the next one.
LINE, AFTER_BROKEN_QUOTE = range(2)


class Dialect(NamedTuple):
    delimiter: int
    quote: int
    escape: int
    lone_cr_ends_line: bool
    width: int
    """The usual number of fields."""
    named: int
    """The fields up to the last one that has a name."""
    widest: int
    """Rows may be from `named` to this many fields wide, if all that lies past `named` is empty."""


@step
def _closing_quote(text: Array, words: Array, position: int, stop: int, dialect: Dialect) -> tuple[int, int]:
    """The position of the quote that closes the field opened before `position`, and the kind of its cell."""
    kind = c.PLAIN
    while True:
        position = c.find_stop(text, words, position, stop, dialect.quote, dialect.escape)
        byte, following = at(text, position), at(text, position + 1)
        if position == stop or (byte == dialect.quote and following != dialect.quote):
            return position, kind
        if byte in (dialect.quote, dialect.escape) and following in (dialect.quote, byte):
            kind = c.CSV_ESCAPED
            position += 1
        position += 1


@step
def _field_end(text: Array, words: Array, position: int, stop: int, dialect: Dialect) -> tuple[int, int]:
    """Where the unquoted text from `position` meets a delimiter or a line end, and the marks that it earns."""
    marks = 0
    while True:
        position = c.find_stop(text, words, position, stop, dialect.delimiter, dialect.quote)
        byte = at(text, position)
        if position == stop or byte == dialect.delimiter or c.ends_line(text, position, dialect.lone_cr_ends_line):
            return position, marks
        if byte == dialect.quote != NO_QUOTE:
            closes = at(text, position + 1) in (dialect.delimiter, CR, LF, 0)
            marks |= STRAY_QUOTE | _CLOSES_UNOPENED * closes
        position += 1


@step
def _skip_spaces(text: Array, position: int, dialect: Dialect) -> int:
    while at(text, position) == SPACE != dialect.delimiter:
        position += 1
    return position


@step
def _read_record(
    text: Array, words: Array, position: int, stop: int, dialect: Dialect, column_of: Array, cells: Array, row: int
) -> tuple[int, int, int]:
    """The position of the record's line end (or _BROKEN, or _NEED_MORE), its field count and its marks."""
    width = marks = 0
    while True:
        start, opening = position, _skip_spaces(text, position, dialect)
        if opening < stop and at(text, opening) == dialect.quote != NO_QUOTE:
            start = opening + 1
            end, kind = _closing_quote(text, words, start, stop, dialect)
            if end == stop:
                return _NEED_MORE, width, marks
            position = _field_end(text, words, end + 1, stop, dialect)[0]
            for after in range(end + 1, position):
                if at(text, after) not in (SPACE, CR):
                    return _BROKEN, width, marks
            marks |= QUOTED | NEEDS_QUOTES * (kind == c.CSV_ESCAPED)
        else:
            position, earned = _field_end(text, words, position, stop, dialect)
            marks |= earned
            end, kind = position, c.PLAIN
            while end > start and at(text, end - 1) == CR and at(text, position) != dialect.delimiter:
                end -= 1
        if _skip_spaces(text, start, dialect) < end:
            marks |= _HAS_CONTENT | _SPILLS * (width >= dialect.named)
        if width < len(column_of) and column_of[width] >= 0:
            c.set_cell(cells, row, column_of[width], start, end, kind)
        width += 1
        if position == stop or at(text, position) != dialect.delimiter:
            return position, width, marks
        position += 1


@step
def _survey_lines(text: Array, start: int, stop: int, width: int, dialect: Dialect) -> tuple[int, int]:
    """The line breaks inside a record that has quotes, and what they and its delimiters say of those quotes."""
    breaks = delimiters = 0
    each_line_is_whole = True
    for position in range(start, stop):
        delimiters += at(text, position) == dialect.delimiter
        if c.ends_line(text, position, dialect.lone_cr_ends_line):
            breaks += 1
            each_line_is_whole &= delimiters == breaks * (width - 1)
    if breaks and width > 1 and each_line_is_whole and delimiters == (breaks + 1) * (width - 1):
        return breaks, SWALLOWS_LINES
    return breaks, NEEDS_QUOTES * (breaks > 0 or delimiters >= width)


@kernel
def scan_delimited(
    text: Array,
    words: Array,
    position: int,
    stop: int,
    final: bool,
    dialect: Dialect,
    column_of: Array,
    state: Array,
    records: Array,
    cells: Array,
) -> tuple[int, int]:
    """Scan records until the window or `records` runs out. Returns their count and the position reached."""
    row = 0
    while position < stop and row < len(records):
        for column in range(cells.shape[1]):
            c.set_cell(cells, row, column, 0, 0, c.ABSENT)
        end, width, marks = _read_record(text, words, position, stop, dialect, column_of, cells, row)
        if end == _NEED_MORE and not final and stop - position <= MAX_RECORD_BYTES:
            break
        broken = end < 0
        if broken:  # give up this line alone: the quote that seemed to close it belongs to a later record
            end = c.line_end(text, words, position, stop, dialect.lone_cr_ends_line)
            marks = STRAY_QUOTE | _HAS_CONTENT
        if end + 1 >= stop and not final:
            break

        breaks = fault = 0
        if marks & QUOTED:
            breaks, earned = _survey_lines(text, position, end, width, dialect)
            marks |= 0 if marks & NEEDS_QUOTES else earned
        if broken or (state[AFTER_BROKEN_QUOTE] and marks & _CLOSES_UNOPENED):  # the tail of the broken record
            fault = c.BROKEN_QUOTE
        elif width != dialect.width and (marks & _SPILLS or not dialect.named <= width <= dialect.widest):
            fault = c.WRONG_FIELD_COUNT
        if marks & (QUOTED | STRAY_QUOTE):
            state[AFTER_BROKEN_QUOTE] = broken
        if marks & _HAS_CONTENT:  # blank lines and rows of bare delimiters are not records
            c.set_record(records, row, position, end, state[LINE], fault)
            records[row, c.DETAIL] = width << MARK_BITS | marks
            row += 1
        state[LINE] += breaks + 1
        position = min(end + 1, stop)
    return row, position


@kernel
def flag_headers(text: Array, records: Array, cells: Array, names: Array, name_offsets: Array) -> None:
    """Mark records whose every wanted cell is its column's name, as joining files leaves them."""
    for row in range(len(records)):
        is_header = records[row, c.FAULT] == 0
        for column in range(cells.shape[1]):
            start, stop, name = cells[row, column, 0], cells[row, column, 1], name_offsets[column]
            start += 3 * (stop - start > 3 and at(text, start) == 0xEF and at(text, start + 1) == 0xBB)
            is_header &= stop - start == name_offsets[column + 1] - name
            for offset in range(stop - start if is_header else 0):
                is_header &= at(text, start + offset) | 0x20 == at(names, name + offset) | 0x20
        if is_header:
            records[row, c.FAULT] = c.HEADER
