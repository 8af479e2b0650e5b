"""The spec's patterns, which mean what they mean to Python's `re`.

Arrow's engine, RE2, is faster and takes linear time, but reads the same syntax differently. So it never sees the
user's spelling: it gets Python's own parse of it, with each class written out as the characters that `re` matches.
`re` has no public parser, so tests hold the private one to `re.search`.
"""

import re
import sys
import warnings
from contextlib import suppress
from functools import cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.jit import Array

_ANCHORS = {"AT_BEGINNING_STRING": r"\A", "AT_END_STRING": r"\z", "AT_BOUNDARY": r"\b", "AT_NON_BOUNDARY": r"\B"}
_LINE_ANCHORS = {"AT_BEGINNING": "^", "AT_END": "$"}
_MOST_REPEATS = 1000
_ASCII = 128


class _NotInRe2(Exception):
    """The pattern uses what RE2 lacks, such as looking around or referring back."""


class Pattern:
    def __init__(self, source: str) -> None:
        with warnings.catch_warnings(action="ignore"):  # of syntax that a later Python may read differently
            self._search, parsed = re.compile(source).search, _parser.parse(source)
        self._in_re2: dict[bool, str] = {}
        """By whether the texts are ASCII, for which classes are far smaller and so quicker."""
        for is_ascii, alphabet in ((True, _ASCII), (False, sys.maxunicode + 1)):
            with suppress(_NotInRe2):
                self._in_re2[is_ascii] = _translated(parsed, parsed.state.flags, alphabet)

    def found_in(self, texts: pa.Array) -> Array:
        found, left = np.zeros(len(texts), bool), np.ones(len(texts), bool)
        ascii_rows = np.asarray(pc.string_is_ascii(texts))
        suitable = ~np.asarray(pc.ends_with(texts, "\n"))  # before which only Python's `$` matches
        for is_ascii, pattern in self._in_re2.items():
            if (rows := suitable & (ascii_rows == is_ascii)).any():
                with suppress(pa.ArrowInvalid):  # too large for RE2
                    found[rows], left[rows] = pc.match_substring_regex(texts.filter(rows), pattern), False
        found[left] = [self._search(text) is not None for text in texts.filter(left).to_pylist()]
        return found


def _translated(nodes: Any, flags: int, alphabet: int) -> str:
    """A parsed pattern in RE2's syntax, for texts whose code points are all below `alphabet`."""
    return "".join(_translated_node(operator, value, flags, alphabet) for operator, value in nodes)


def _translated_node(operator: Any, value: Any, flags: int, alphabet: int) -> str:
    match operator.name:
        case "LITERAL" if not flags & re.IGNORECASE:
            return rf"\x{{{value:x}}}"
        case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN" | "CATEGORY":
            return _class_of(operator, tuple(value) if isinstance(value, list) else value, flags, alphabet)
        case "AT" if value.name in _LINE_ANCHORS:
            return f"(?{'m' if flags & re.MULTILINE else ''}:{_LINE_ANCHORS[value.name]})"
        case "AT" if alphabet == _ASCII or "BOUNDARY" not in value.name:  # RE2's words are ASCII
            return _ANCHORS[value.name]
        case "BRANCH":
            return f"(?:{'|'.join(_translated(branch, flags, alphabet) for branch in value[1])})"
        case "SUBPATTERN":
            _, added, removed, nodes = value
            return _translated(nodes, _compiler._combine_flags(flags, added, removed), alphabet)
        case "MAX_REPEAT" | "MIN_REPEAT" if max(value[0], value[1] % _parser.MAXREPEAT) <= _MOST_REPEATS:
            least, most, nodes = value
            return f"(?:{_translated(nodes, flags, alphabet)}){{{least},{'' if most == _parser.MAXREPEAT else most}}}"
    raise _NotInRe2


@cache
def _class_of(operator: Any, value: Any, flags: int, alphabet: int) -> str:
    state = _parser.State()
    one = _parser.SubPattern(state, [(operator, value)])
    runs = _compiler.compile(_parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, one))]), flags)
    found = runs.finditer(_every_character(), 0, alphabet)
    ranges = "".join(rf"\x{{{run.start():x}}}-\x{{{run.end() - 1:x}}}" for run in found)
    return f"[{ranges}]" if ranges else r"[^\x00-\x{10ffff}]"


@cache
def _every_character() -> str:
    return np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
