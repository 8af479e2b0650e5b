"""What the CSV and JSON scanners share. They only find cells; copying them into Arrow happens here."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.formats.records import Column, ColumnType, Records, Reject
from shardline.formats.text_stream import TextStream
from shardline.jit import Array, at, kernel, lowest_bit, places_of, put, read_character, scratch, step
from shardline.reasons import Reason

ROWS_PER_SCAN = 1 << 16

# A cell is three integers: where it starts, where it stops, and one of these kinds.
ABSENT, NULL, PLAIN, CSV_ESCAPED, JSON_ESCAPED, NUMBER, NESTED, HALF_CHARACTER = range(8)

# A record is five integers. The scanners leave 0 or a key of REASON_OF_FAULT at FAULT.
START, STOP, LINE, FAULT, DETAIL = range(5)
REASON_OF_FAULT = {
    (MALFORMED := 1): Reason.MALFORMED,
    (WRONG_FIELD_COUNT := 2): Reason.WRONG_FIELD_COUNT,
    (BROKEN_QUOTE := 3): Reason.BROKEN_QUOTE,
    (BAD_UNICODE := 4): Reason.BAD_UNICODE,
    (TOO_DEEP := 5): Reason.TOO_DEEP,
    (REPEATED_KEY := 6): Reason.REPEATED_KEY,
    (WRONG_TYPE := 7): Reason.WRONG_TYPE,
    (HEADER := 8): Reason.REPEATED_HEADER,
}

TAB, LF, CR, SPACE, QUOTE, BACKSLASH = b'\t\n\r "\\'
_SHORT_ESCAPES = np.zeros(128, np.uint8)
_SHORT_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


class Escaping(NamedTuple):
    quote: int
    escape: int
    meanings: Array
    """In delimited text, the byte that each byte stands for after `escape`, or -1 if both are text."""


JSON_ESCAPING = Escaping(BACKSLASH, BACKSLASH, np.zeros(0, np.int64))


@step
def find_stop(u64: Array, position: int, stop: int, first: int, second: int) -> int:
    """The next position that holds `first`, `second` or a control character."""
    while position < stop:
        found = places_of(u64, position, first, first) | places_of(u64, position, second, second)
        found |= places_of(u64, position, 0, SPACE - 1)
        if found:
            return min(position + lowest_bit(found), stop)
        position += 64
    return stop


@step
def ends_line(text: Array, position: int, lone_cr_counts: bool) -> bool:
    """Whether a line's last byte is here. Of a CRLF, that is the LF."""
    byte = at(text, position)
    return byte == LF or (lone_cr_counts and byte == CR and at(text, position + 1) != LF)


@step
def line_end(text: Array, u64: Array, position: int, stop: int, lone_cr_counts: bool) -> int:
    position = find_stop(u64, position, stop, LF, LF)
    while position < stop and not ends_line(text, position, lone_cr_counts):
        position = find_stop(u64, position + 1, stop, LF, LF)
    return position


@step
def set_cell(cells: Array, row: int, column: int, start: int, stop: int, kind: int) -> None:
    cells[row, column, 0] = start
    cells[row, column, 1] = stop
    cells[row, column, 2] = kind


@step
def set_record(records: Array, row: int, start: int, stop: int, line: int, fault: int) -> None:
    records[row, START] = start
    records[row, STOP] = stop
    records[row, LINE] = line
    records[row, FAULT] = fault


@step
def _hex4(text: Array, position: int) -> int:
    value = 0
    for offset in range(4):
        byte = at(text, position + offset)
        if 0x30 <= byte <= 0x39:
            value = value << 4 | byte - 0x30
        elif 0x61 <= byte | 0x20 <= 0x66:
            value = value << 4 | (byte | 0x20) - 0x57
        else:
            return -1
    return value


@step
def read_json_character(text: Array, position: int) -> tuple[int, int]:
    """The next code point of a JSON string, or -1 for a bad escape, and the position after it."""
    if at(text, position) != BACKSLASH:
        return read_character(text, position)
    letter = at(text, position + 1)
    if letter != 0x75:
        return (at(_SHORT_ESCAPES, letter) or -1) if letter < 128 else -1, position + 2
    point = _hex4(text, position + 2)
    if 0xD800 <= point < 0xDC00 and at(text, position + 6) == BACKSLASH and at(text, position + 7) == 0x75:
        low = _hex4(text, position + 8)
        if 0xDC00 <= low < 0xE000:
            return 0x10000 + (point - 0xD800 << 10) + low - 0xDC00, position + 12
    return point, position + 6


@step
def write_character(out: Array, size: int, point: int) -> int:
    if point < 0x80:
        put(out, size, point)
        return size + 1
    following = 1 if point < 0x800 else 2 if point < 0x10000 else 3
    put(out, size, 0xFF80 >> following & 0xFF | point >> 6 * following)
    for offset in range(1, following + 1):
        put(out, size + offset, 0x80 | point >> 6 * (following - offset) & 0x3F)
    return size + following + 1


@kernel
def _copy_cells(
    text: Array, u64: Array, cells: Array, column: int, escaping: Escaping, out: Array, offsets: Array
) -> None:
    quote, escape, meanings = escaping
    size = 0
    offsets[0] = 0
    for row in range(len(cells)):
        position, stop, kind = cells[row, column, 0], cells[row, column, 1], cells[row, column, 2]
        while kind > NULL and position < stop:
            end = find_stop(u64, position, stop, quote, escape) if kind in (CSV_ESCAPED, JSON_ESCAPED) else stop
            for offset in range(end - position):
                put(out, size + offset, at(text, position + offset))
            size, position, byte = size + end - position, end, at(text, end)
            if end < stop and kind == JSON_ESCAPED:
                point, position = read_json_character(text, position)
                size = write_character(out, size, point)
            elif end < stop:
                following = at(text, position + 1)
                if position + 1 < stop and byte == escape and at(meanings, following) >= 0:
                    position, byte = position + 1, at(meanings, following)
                elif byte == following == quote != 0:
                    position += 1
                put(out, size, byte)
                size, position = size + 1, position + 1
        offsets[row + 1] = size


def copied_column(text: Array, cells: Array, column: int, escaping: Escaping) -> pa.Array:
    data = scratch(int(cells[:, column, 1].sum() - cells[:, column, 0].sum()), np.uint8)
    offsets = np.empty(len(cells) + 1, np.int64)
    _copy_cells(text, text.view(np.int64), cells, column, escaping, data, offsets)
    valid = np.packbits(cells[:, column, 2] > NULL, bitorder="little")
    return pa.Array.from_buffers(pa.large_string(), len(cells), list(map(pa.py_buffer, (valid, offsets, data))))


def scan_buffers(size: int, columns: int) -> tuple[Array, Array]:
    rows = min(size + 1, ROWS_PER_SCAN)
    return np.empty((rows, 5), np.int64), np.empty((rows, columns, 3), np.int64)


def collect(
    stream: TextStream,
    records: Array,
    cells: Array,
    columns: Sequence[Column],
    escaping: Escaping,
    items: Array | None = None,
) -> Records:
    """Copy the scanned records out of the window: the sound ones into Arrow, the others into rejects."""
    raw_bytes = int(records[-1, STOP] - records[0, START])
    rejects = []
    if (faulty := records[:, FAULT] != 0).any():
        faulty_items = repeat(1) if items is None else items[faulty].tolist()
        for (start, stop, line, fault, _), item in zip(records[faulty].tolist(), faulty_items, strict=False):
            record = stream.text[start:stop].tobytes().decode().rstrip("\r\n")
            rejects.append(Reject(line, REASON_OF_FAULT[fault], record, item))
        records, cells, items = records[~faulty], cells[~faulty], None if items is None else items[~faulty]
    arrays = []
    for number, column in enumerate(columns):
        kinds, array = cells[:, number, 2], copied_column(stream.text, cells, number, escaping)
        if column.type in (ColumnType.KEY, ColumnType.LABEL) and (numbers := kinds == NUMBER).any():
            array = _with_plain_numbers(array, numbers)
        elif column.is_numeric and (numbers := kinds == NUMBER).any():
            array = pc.if_else(numbers, with_sure_points(array), array)
        arrays.append(array)
    return Records(records[:, LINE].copy(), arrays, rejects, raw_bytes, items)


def _with_plain_numbers(array: pa.Array, numbers: Array) -> pa.Array:
    fancy = pc.and_(numbers, pc.match_substring_regex(array, "[.eE]")).fill_null(False)
    spellings = array.filter(fancy).dictionary_encode()
    plain = pa.array(map(plain_number, spellings.dictionary.to_pylist()), pa.large_string())
    return pc.replace_with_mask(array, fancy, plain.take(spellings.indices))


def with_sure_points(numbers: pa.Array) -> pa.Array:
    """1.125 as 1.1250, which is the same number wherever it is read."""
    return pc.replace_substring_regex(numbers, r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\10")


def plain_number(spelling: str) -> str:
    """One spelling for a JSON number: 1.0 and 1e0 are 1, and 0.50 is 0.5."""
    if len(spelling.lower().partition("e")[2].lstrip("+-0")) > 2:  # too large to write out
        return spelling
    digits = f"{Decimal(spelling):f}"
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits
