"""Checks JSON records against the grammar and finds the wanted fields, building no object.

Library parsers either give up a whole block for one bad record, or make a Python object of every value.
A function that skips something returns the position after it, or else `~position` of what is wrong.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardline.formats import cells as c
from shardline.formats.cells import BACKSLASH, CR, LF, QUOTE, SPACE, TAB
from shardline.formats.names import extend_folded, extend_hash
from shardline.jit import Array, at, kernel, load8, lowest_bit, places_of, plus, step

MAX_DEPTH = 256
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, COMMA, COLON, DOT, PLUS, MINUS, ZERO = b"{}[],:.+-0"
_LOOKAHEAD = 64
_BOM = int.from_bytes(b"\xef\xbb\xbf", "little")
_LITERALS = tuple(
    (int.from_bytes(word, "little"), len(word), kind)
    for word, kind in [(b"null", c.NULL), (b"NaN", c.NULL), (b"true", c.PLAIN), (b"false", c.PLAIN)]
)
_INFINITY = int.from_bytes(b"Infinity", "little")
_INSIDE_ARRAY = -1
_MATCHED_LOOSELY, _MATCHED_EXACTLY = 1, 2


class Wanted(NamedTuple):
    """The fields to find. A path is known by its hash, so `a.b` is found both as one key and as two."""

    exact: Array
    loose: Array
    """The hashes of the folded names, for records that lack the exact spelling."""
    matched: Array
    stack: Array


@step
def extend_path(exact: int, loose: int, point: int) -> tuple[int, int]:
    return extend_hash(exact, point), extend_folded(loose, point)


def wanted_fields(paths: Sequence[str]) -> Wanted:
    hashes = []
    for path in paths:
        exact = loose = 0
        for character in f".{path}":
            exact, loose = extend_path(exact, loose, ord(character))
        hashes.append((exact, loose))
    exacts, looses = np.array(hashes, np.int64).T.copy()
    return Wanted(exacts, looses, np.zeros(len(paths), np.int8), np.empty((MAX_DEPTH, 4), np.int64))


@step
def skip_space(text: Array, position: int, stop: int) -> int:
    while position < stop and at(text, position) in (SPACE, LF, CR, TAB):
        position += 1
    return position


@step
def _skip_digits(text: Array, position: int) -> int:
    start = position
    while ZERO <= at(text, position) <= ZERO + 9:
        position += 1
    return position if position > start else ~position


@step
def _skip_number(text: Array, u64: Array, position: int) -> int:
    position += at(text, position) == MINUS
    if load8(u64, position) == _INFINITY:
        return position + 8
    position = position + 1 if at(text, position) == ZERO else _skip_digits(text, position)
    if position >= 0 and at(text, position) == DOT:
        position = _skip_digits(text, position + 1)
    if position >= 0 and at(text, position) | 0x20 == 0x65:
        position = _skip_digits(text, position + 1 + (at(text, position + 1) in (PLUS, MINUS)))
    return position


@step
def skip_string(text: Array, u64: Array, position: int, stop: int) -> tuple[int, int]:
    kind = c.PLAIN
    position = c.find_stop(u64, position + 1, stop, QUOTE, BACKSLASH)
    while position < stop and at(text, position) == BACKSLASH:
        point, position = c.read_json_character(text, position)
        if point < 0:
            return ~position, kind
        kind = c.HALF_CHARACTER if 0xD800 <= point < 0xE000 else max(kind, c.JSON_ESCAPED)
        position = c.find_stop(u64, position, stop, QUOTE, BACKSLASH)
    return position + 1 if position < stop and at(text, position) == QUOTE else ~position, kind


@step
def _skip_scalar(text: Array, u64: Array, position: int, stop: int) -> tuple[int, int]:
    """The position after the value here, and the kind of cell that it makes."""
    if at(text, position) == QUOTE:
        return skip_string(text, u64, position, stop)
    for word, length, kind in _LITERALS:
        if load8(u64, position) & (1 << 8 * length) - 1 == word:
            return position + length, kind
    return _skip_number(text, u64, position), c.NUMBER


@step
def _skip_more_strings(text: Array, u64: Array, position: int, stop: int) -> int:
    """After an item of an array: the strings that follow it and have no escape, such as a sentence's words."""
    while position >= 0:
        unusual = places_of(u64, position, BACKSLASH, BACKSLASH) | places_of(u64, position, 0, SPACE - 1)
        quotes, limit, done = places_of(u64, position, QUOTE, QUOTE), min(lowest_bit(unusual), stop - position), 0
        while at(text, position + done) == COMMA:
            later = quotes & plus(quotes, -1)
            opens_next = lowest_bit(quotes) == done + 1 + (at(text, position + done + 1) == SPACE)
            if not opens_next or lowest_bit(later) >= limit:
                break
            done, quotes = lowest_bit(later) + 1, later & plus(later, -1)
        if not done:
            break
        position += done
    return position


@step
def _read_key(text: Array, u64: Array, position: int, stop: int, exact: int, loose: int) -> tuple[int, int, int]:
    """The position of the key's value, and the hashes of the path that the key extends."""
    end = skip_string(text, u64, position, stop)[0] if at(text, position) == QUOTE else ~position
    if end < 0:
        return end, exact, loose
    if exact != _INSIDE_ARRAY:
        exact, loose = extend_path(exact, loose, DOT)
        position += 1
        while position < end - 1:
            point, position = c.read_json_character(text, position)
            exact, loose = extend_path(exact, loose, point)
    end = skip_space(text, end, stop)
    return skip_space(text, end + 1, stop) if end < stop and at(text, end) == COLON else ~end, exact, loose


@step
def _offer(wanted: Wanted, cells: Array, row: int, exact: int, loose: int, start: int, stop: int, kind: int) -> bool:
    """Give a value to the column with this path, if there is one. True if that column already had one."""
    repeated = False
    for column in range(len(wanted.exact)):
        if exact != _INSIDE_ARRAY and loose == wanted.loose[column]:
            match = _MATCHED_EXACTLY if exact == wanted.exact[column] else _MATCHED_LOOSELY
            repeated |= match == wanted.matched[column] == _MATCHED_EXACTLY
            if match > wanted.matched[column]:
                wanted.matched[column] = match
                c.set_cell(cells, row, column, start, stop, kind)
    return repeated


@step
def _read_record(
    text: Array, u64: Array, position: int, stop: int, wanted: Wanted, cells: Array, row: int
) -> tuple[int, int]:
    """The position after the JSON value here, and its fault."""
    for column in range(len(wanted.exact)):
        wanted.matched[column] = 0
        c.set_cell(cells, row, column, 0, 0, c.ABSENT)
    stack, depth, exact, loose = wanted.stack, 0, 0, 0
    fault = 0 if at(text, position) == OPEN_OBJECT else c.MALFORMED
    while 0 <= position < stop:
        start, byte = position, at(text, position)
        if byte in (OPEN_OBJECT, OPEN_ARRAY):
            if depth == MAX_DEPTH:
                return ~position, c.TOO_DEEP
            stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = byte + 2, start, exact, loose
            depth += 1
            position = skip_space(text, position + 1, stop)
            has_member = at(text, position) != byte + 2  # in ASCII, a closing bracket is its opening one plus 2
        else:
            position, kind = _skip_scalar(text, u64, position, stop)
            if depth and stack[depth - 1, 0] == CLOSE_ARRAY:
                position = _skip_more_strings(text, u64, position, stop)
            if position < 0 or depth == 0:
                return position, c.MALFORMED
            quoted = byte == QUOTE
            if _offer(wanted, cells, row, exact, loose, start + quoted, position - quoted, kind):
                fault = c.REPEATED_KEY
            has_member = False
        while not has_member:
            position = skip_space(text, position, stop)
            has_member = position < stop and at(text, position) == COMMA
            if has_member:
                position = skip_space(text, position + 1, stop)
                break
            depth -= 1
            if position >= stop or at(text, position) != stack[depth, 0]:
                return ~position, c.MALFORMED
            position += 1
            if depth == 0:
                return position, fault
            if _offer(wanted, cells, row, stack[depth, 2], stack[depth, 3], stack[depth, 1], position, c.NESTED):
                fault = c.REPEATED_KEY
        exact, loose = stack[depth - 1, 2], stack[depth - 1, 3]
        if stack[depth - 1, 0] == CLOSE_ARRAY:
            exact = _INSIDE_ARRAY
        else:
            position, exact, loose = _read_key(text, u64, position, stop, exact, loose)
    return min(position, ~position), c.MALFORMED


@step
def _fault_in_cells(wanted: Wanted, cells: Array, row: int) -> int:
    for column in range(len(wanted.exact)):
        if cells[row, column, 2] == c.HALF_CHARACTER:
            return c.BAD_UNICODE
    return 0


@step
def _ends_record(text: Array, position: int, line_stop: int) -> bool:
    """Whether the line ends here, or goes on with another record as it does where files were joined."""
    position = skip_space(text, position, line_stop)
    position = skip_space(text, position + (position < line_stop and at(text, position) == COMMA), line_stop)
    return position == line_stop or at(text, position) == OPEN_OBJECT


@step
def _end_of_broken(text: Array, u64: Array, start: int, stop: int, indent: int, by_line: bool) -> int:
    """Where a record that is not valid JSON ends, or -1: where its brackets close, or else where the next begins."""
    first_key = load8(u64, skip_space(text, start + 1, stop))
    depth, column, previous, in_string, line_is_blank = 0, indent, 0, False, False
    for position in range(start, stop):
        byte = at(text, position)
        if position > start and byte in (OPEN_OBJECT, CLOSE_ARRAY):
            nested = previous in (COLON, OPEN_ARRAY) or (by_line and previous == COMMA)
            starts_alike = byte == OPEN_OBJECT and load8(u64, skip_space(text, position + 1, stop)) == first_key
            outdented = line_is_blank and column <= indent and at(text, position + 1) != COMMA
            if outdented or (starts_alike and not nested):
                return position
        if byte == QUOTE and previous != BACKSLASH:
            in_string = not in_string
        elif not in_string:
            depth += (byte == OPEN_OBJECT) - (byte == CLOSE_OBJECT)
            if byte == CLOSE_OBJECT and depth == 0 and not by_line:
                return position + 1
        if byte in (LF, CR):
            column, in_string, line_is_blank = 0, False, True
        else:
            column += 1
            if byte not in (SPACE, TAB):
                previous, line_is_blank = 0 if byte == previous == BACKSLASH else byte, False
    return -1


# What a scan carries over to the next one.
LINE, INDENT, IN_ARRAY = range(3)


@kernel
def scan_json(
    text: Array,
    u64: Array,
    position: int,
    stop: int,
    final: bool,
    by_line: bool,
    wanted: Wanted,
    state: Array,
    records: Array,
    cells: Array,
) -> tuple[int, int]:
    """Scan records until the window or `records` runs out. Returns their count and the position reached."""
    row, line_stop = 0, -1
    while position < stop and row < len(records):
        byte = at(text, position)
        if not final and position + 3 > stop:  # a CRLF or a BOM may be cut in two
            break
        if byte in (SPACE, TAB, LF, CR, COMMA) or (not by_line and byte == OPEN_ARRAY + 2 * state[IN_ARRAY]):
            state[IN_ARRAY] ^= byte >= OPEN_ARRAY
            state[INDENT] += 1
            if c.ends_line(text, position, True):
                state[LINE] += 1
                state[INDENT] = 0
            position += 1
            continue
        if load8(u64, position) & 0xFFFFFF == _BOM:  # left by joining files
            position += 3
            continue

        if line_stop < position:
            line_stop = c.line_end(text, u64, position, stop, True) if by_line else stop
        if by_line and line_stop == stop and not final:
            break
        end, fault = _read_record(text, u64, position, line_stop, wanted, cells, row)
        if end < 0 or (by_line and (fault == c.MALFORMED or not _ends_record(text, end, line_stop))):
            if not (by_line or final) and ~end + _LOOKAHEAD >= stop:  # only the window's edge is wrong with it
                break
            end = _end_of_broken(text, u64, position, line_stop, state[INDENT], by_line)
            end, fault = line_stop if by_line and end < 0 else end, fault or c.MALFORMED
        if end < 0 or (end + _LOOKAHEAD >= stop and not (by_line or final)):
            break
        c.set_record(records, row, position, end, state[LINE], fault or _fault_in_cells(wanted, cells, row))
        row += 1
        while not by_line and position < end:
            position = c.line_end(text, u64, position, end, True) + 1
            state[LINE] += position <= end
        position = end
    return row, position
