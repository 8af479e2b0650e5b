"""What is asked of a reader, and what it gives back."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from shardline.errors import InputError
from shardline.formats.names import fold_name
from shardline.jit import Array
from shardline.reasons import Reason
from shardline.spec.layout import Layout

BLOCK_BYTES = 8 << 20
MAX_RECORD_BYTES = 64 << 20
_SPEAKERS = "system|developer|user|human|assistant|gpt"
MESSAGE_LIST = re.compile(rf"""\s*\[\s*\{{(?=.*?["'](?:role|from)["']\s*:\s*["'](?:{_SPEAKERS})["'])""", re.DOTALL)


class ColumnType(Enum):
    """What a column may hold. Whatever it is arrives as text."""

    TEXT = "text"
    KEY = "key"
    """Such as a group: the JSON numbers 1 and 1.0 are both "1"."""
    LABEL = "label"
    """A key with few values, by which a line can be told to be a record. Lists and objects arrive as JSON."""
    MESSAGES = "messages"
    """Text, or a list of messages as JSON."""
    ANYTHING = "anything"
    """Lists and objects too, as JSON."""


class Column(NamedTuple):
    name: str
    type: ColumnType = ColumnType.TEXT
    required: bool = True
    implied: bool = False
    """Read though the spec does not name it, so a folder such as `system=crm` must not pass for it."""
    may_be_empty: bool = False
    """A sound record may leave it empty, though its file must have it."""
    values: tuple[str, ...] = ()
    """Values that the spec names. None of them stands for a missing value."""
    advice: str = ""
    """A sentence for a file that lacks it."""
    is_numeric: bool = False
    """What the file types as a number is spelt so that its point cannot pass for a separator of thousands."""

    @property
    def may_nest(self) -> bool:
        return self.type in (ColumnType.LABEL, ColumnType.MESSAGES, ColumnType.ANYTHING)

    def has_value(self, word: str) -> bool:
        return word.casefold() in (value.strip().casefold() for value in self.values)


class Reject(NamedTuple):
    line: int
    reason: Reason
    record: str
    item: int = 1


class Records(NamedTuple):
    """Consecutive records of one file. Each is either a row or a reject."""

    lines: Array
    columns: list[pa.Array]
    rejects: list[Reject]
    raw_bytes: int
    items: Array | None = None
    """Which of its line's records each row is, from 1. None if each is the first."""


@dataclass
class ReadRequest:
    uri: str
    open: Callable[[], AbstractContextManager[BinaryIO]]
    columns: Sequence[Column]
    layout: Layout
    plain_text: bool = False
    """The task can use a file that has no columns."""
    block_bytes: int = BLOCK_BYTES
    found: set[str] = field(default_factory=set)
    """Filled in by the reader: the asked-for columns that the file has."""

    @property
    def required(self) -> list[str]:
        return [column.name for column in self.columns if column.required]

    @property
    def missing(self) -> list[str]:
        """The required columns not found so far. If none is required, any one will do."""
        if not self.required:
            return [] if self.found else [column.name for column in self.columns[:2]]
        return [name for name in self.required if name not in self.found]

    def lacks(self, missing: Iterable[str], present: Iterable[str], fix: str = "") -> InputError:
        shown = [repr(name[:60]) for name in present]
        missing = list(missing)
        advice = next((column.advice for column in self.columns if column.name in missing), "")
        return InputError(
            f"{self.uri} has no column {' or '.join(map(repr, missing))}. "
            f"Found: {', '.join(shown[:30]) or 'none'}{', ...' if len(shown) > 30 else ''}. "
            f"{advice}Name the right columns in the spec, list a column's other names in source.aliases, {fix}"
            "or leave the file out with source.exclude."
        )

    def damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self.uri} is damaged or cut off: {cause}. Replace the file, or leave it out with source.exclude."
        )

    def names_of(self, column: str) -> list[str]:
        """A column's own name, and then its aliases."""
        listed = (names for name, names in self.layout.aliases.items() if fold_name(name) == fold_name(column))
        return [column, *chain.from_iterable(listed)]

    def positions_of(self, column: str, names: Sequence[str]) -> list[int]:
        """Where `names` has a column, under any of its names."""
        return [at for name in self.names_of(column) if (at := self.position_of(name, names)) is not None]

    def position_of(self, wanted: str, names: Sequence[str]) -> int | None:
        """Where `names` has the wanted column: as spelt if it is there, or else in any case and spacing."""
        matches = [at for at, name in enumerate(names) if name.strip() == wanted]
        matches = matches or [at for at, name in enumerate(names) if fold_name(name) == fold_name(wanted)]
        if len(matches) > 1:
            raise InputError(f"{self.uri} has {len(matches)} columns named {wanted!r}. Rename all but one of them.")
        return matches[0] if matches else None
