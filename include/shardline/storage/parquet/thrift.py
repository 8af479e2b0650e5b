"""Thrift's compact protocol, in which Parquet writes its headers. A struct is a dict by field number."""

from typing import Any

import numpy as np

_TYPE_CODES = {int: 5, np.int64: 6, str: 8, list: 9, dict: 12}
_LONG_LIST = 15


def encode_struct(fields: dict[int, Any]) -> bytes:
    """The fields go up by at most 15 at a time. Those that are None are left out."""
    parts, last = [], 0
    for number, value in fields.items():
        if value is not None:
            parts += [bytes([number - last << 4 | _TYPE_CODES[type(value)]]), _encode(value)]
            last = number
    return b"".join([*parts, b"\0"])


def _encode(value: Any) -> bytes:
    match value:
        case dict():
            return encode_struct(value)
        case str():
            return _varint(len(data := value.encode())) + data
        case list():
            head = bytes([min(len(value), _LONG_LIST) << 4 | _TYPE_CODES[type(value[0]) if value else dict]])
            return head + (_varint(len(value)) if len(value) >= _LONG_LIST else b"") + b"".join(map(_encode, value))
    return _varint(2 * int(value))  # zigzag, of numbers that are never negative


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
