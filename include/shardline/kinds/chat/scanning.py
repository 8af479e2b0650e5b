"""Finds the role and the content of each message in a column of JSON chats, building no object."""

from shardline.formats import cells as c
from shardline.formats.json_scan import (
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    OPEN_ARRAY,
    OPEN_OBJECT,
    skip_space,
    skip_string,
)
from shardline.jit import Array, at, first_bytes, kernel, load8, step

ROLE, CONTENT = 0, 1
SHORTEST_MESSAGE = len('{"role":""}')
# A key's place is also its bit in a set of keys, and, modulo 2, its cell.
_KEYS = tuple((int.from_bytes(key, "little"), len(key)) for key in (b'role"', b'content"', b'from"', b'value"'))
_OPENAI, _SHAREGPT, _ANYTHING_ELSE = 0b0011, 0b1100, 0b10000


@step
def _key_at(u64: Array, position: int) -> int:
    for place, (key, length) in enumerate(_KEYS):
        if first_bytes(load8(u64, position + 1), length) == key:
            return place
    return -1


@step
def _skip_value(text: Array, u64: Array, position: int, stop: int) -> int:
    """Unchecked, since a chat that needs this is not plain, and so goes through a real parser."""
    depth = 0
    while 0 <= position < stop and (depth or at(text, position) not in (COMMA, CLOSE_OBJECT)):
        byte = at(text, position)
        depth += (byte in (OPEN_OBJECT, OPEN_ARRAY)) - (byte in (CLOSE_OBJECT, CLOSE_ARRAY))
        position = skip_string(text, u64, position, stop)[0] if byte == c.QUOTE else position + 1
    return position


@step
def _read_member(
    text: Array, u64: Array, position: int, stop: int, cells: Array, number: int, keys: int
) -> tuple[int, int]:
    """The position after a key and its value, or less than 0, and the key's bit."""
    end = skip_string(text, u64, position, stop)[0] if at(text, position) == c.QUOTE else -1
    colon = skip_space(text, max(end, 0), stop)
    if end < 0 or at(text, colon) != COLON:
        return -1, 0
    key, start = _key_at(u64, position), skip_space(text, colon + 1, stop)
    if key < 0 or keys >> key & 1 or at(text, start) != c.QUOTE:
        return _skip_value(text, u64, start, stop), _ANYTHING_ELSE
    end, kind = skip_string(text, u64, start, stop)
    if end < 0 or kind == c.HALF_CHARACTER:
        return -1, 0
    if key < 2 or not keys >> key - 2 & 1:
        c.set_cell(cells, number, key & 1, start + 1, end - 1, kind)
    return skip_space(text, end, stop), 1 << key


@step
def _read_message(text: Array, u64: Array, position: int, stop: int, cells: Array, number: int) -> tuple[int, int]:
    """The position after the object here, or -1, and the set of its keys."""
    c.set_cell(cells, number, ROLE, 0, 0, c.PLAIN)
    c.set_cell(cells, number, CONTENT, 0, 0, c.PLAIN)
    keys, opening = 0, OPEN_OBJECT
    while 0 <= position < stop and at(text, position) == opening:
        position, key = _read_member(text, u64, skip_space(text, position + 1, stop), stop, cells, number, keys)
        keys, opening = keys | key, COMMA
    is_closed = 0 <= position < stop and at(text, position) == CLOSE_OBJECT
    return position + 1 if is_closed and keys & ~_ANYTHING_ELSE else -1, keys


@kernel
def scan_chats(text: Array, u64: Array, offsets: Array, cells: Array, firsts: Array, is_plain: Array) -> None:
    """A chat is plain if it is valid JSON, and each message has a role, a text and nothing else."""
    count = firsts[0] = 0
    for row in range(len(is_plain)):
        stop, opening, plain = offsets[row + 1], OPEN_ARRAY, True
        position = skip_space(text, offsets[row], stop)
        while 0 <= position < stop and at(text, position) == opening:
            position, keys = _read_message(text, u64, skip_space(text, position + 1, stop), stop, cells, count)
            if position >= 0:
                position, opening, count = skip_space(text, position, stop), COMMA, count + 1
            plain &= keys in (_OPENAI, _SHAREGPT)
        is_closed = opening == COMMA and 0 <= position < stop and at(text, position) == CLOSE_ARRAY
        is_plain[row] = plain and is_closed and skip_space(text, position + 1, stop) == stop
        firsts[row + 1] = count
