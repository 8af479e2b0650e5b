"""A batch of chats as columns. Most chats are plain, only roles and texts, and never become Python objects."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.cleaning.trimming import trimmed_column
from shardline.formats.cells import JSON_ESCAPING, QUOTE, copied_column
from shardline.formats.json_scan import CLOSE_ARRAY, CLOSE_OBJECT, COMMA, OPEN_ARRAY
from shardline.formats.json_text import room_when_escaped, write_long_escaped
from shardline.jit import Array, at, copy_bytes, kernel, put, scratch, text_buffers, texts_from
from shardline.kinds.chat.messages import ROLES
from shardline.kinds.chat.scanning import CONTENT, ROLE, SHORTEST_MESSAGE, scan_chats

ROLE_NAMES = "system", "developer", "user", "assistant"
_SYSTEM, _DEVELOPER, _USER, ASSISTANT, _OTHER = range(5)
_SPELLINGS = {spelling: ROLE_NAMES.index(role) for spelling, role in ROLES.items() if role in ROLE_NAMES}
_OPENING_BYTES = 32
_OPENING_TEXTS = np.array([f'{{"role":"{role}","content":"' for role in (*ROLE_NAMES, "")], f"S{_OPENING_BYTES}")
_OPENINGS, _OPENING_SIZES = _OPENING_TEXTS.view(np.uint8), np.strings.str_len(_OPENING_TEXTS)


@dataclass(frozen=True)
class Chats:
    firsts: Array
    """The number of each chat's first message, and then the count of messages."""
    roles: Array
    """Of each message, as a place in ROLE_NAMES."""
    contents: pa.Array
    is_plain: Array
    """Whether a chat's roles and contents are all that it says."""

    @classmethod
    def of(cls, cells: pa.Array | pa.ChunkedArray) -> Self:
        """From JSON. Of a chat that is not plain, the columns are right only if it is in Shardline's own form."""
        text, offsets = text_buffers(*pa.chunked_array(cells.fill_null("")).chunks)
        found = np.empty((len(text) // SHORTEST_MESSAGE + 1, 2, 3), np.int64)
        firsts, is_plain = np.empty(len(offsets), np.int32), np.empty(len(cells), bool)
        scan_chats(text, text.view(np.int64), offsets, found, firsts, is_plain)
        spelt, contents = (copied_column(text, found[: firsts[-1]], each, JSON_ESCAPING) for each in (ROLE, CONTENT))
        places = pc.index_in(spelt, pa.array(_SPELLINGS, spelt.type)).fill_null(len(_SPELLINGS))
        chats = cls(firsts, np.array([*_SPELLINGS.values(), _OTHER], np.int8)[places.to_numpy()], contents, is_plain)
        return replace(chats, is_plain=is_plain & ~chats.have(chats.roles == _OTHER))

    @classmethod
    def of_turns(cls, system: pa.Array, asked: pa.Array, said: pa.Array) -> Self:
        """A question and its answer in each chat, after its system prompt unless that is empty."""
        count, has_system = len(asked), pc.binary_length(system).fill_null(0).to_numpy() > 0
        present = np.column_stack([has_system, np.ones((count, 2), bool)]).ravel()
        order = np.arange(3 * count).reshape(3, count).T.ravel()[present]
        roles = np.tile(np.array([_SYSTEM, _USER, ASSISTANT], np.int8), count)[present]
        contents = pa.concat_arrays([system, asked, said]).take(order)
        return cls(_count_before(has_system + 2), roles, contents, np.ones(count, bool))

    def trimmed(self) -> Self:
        return replace(self, contents=trimmed_column(self.contents))

    def have(self, messages: Array) -> Array:
        """Which chats have any of the marked messages."""
        return np.diff(_count_before(messages)[self.firsts]) > 0

    @property
    def are_sound(self) -> Array:
        """Which are plain, and have answers, none of them empty."""
        is_answer, is_empty = self.roles == ASSISTANT, pc.binary_length(self.contents).to_numpy() == 0
        return self.is_plain & self.have(is_answer) & ~self.have(is_answer & is_empty)

    def as_json(self) -> pa.Array:
        """The plain ones, byte for byte as orjson writes their messages."""
        text, offsets = text_buffers(self.contents)
        out = scratch(room_when_escaped(text) + (_OPENING_BYTES + 3) * (len(offsets) + len(self.firsts)), np.uint8)
        ends = np.empty(len(self.firsts), np.int64)
        _write_chats(text, text.view(np.int64), offsets, self.roles, self.firsts, out, ends)
        return texts_from(ends, out)

    def text(self, messages: Array | None = None) -> pa.Array:
        """For each chat, the contents of the marked messages or of all, a line apart."""
        if messages is None:
            return _each_joined(self.contents, self.firsts, "\n")
        return _each_joined(self.contents.filter(messages), _count_before(messages)[self.firsts], "\n")

    def prompts(self) -> list[pa.Array]:
        """What may tell a chat from others, best first: the user's first, second and other turns; the system's."""
        sizes, asks = np.diff(self.firsts), self.roles == _USER
        opens = np.arange(len(asks)) == np.repeat(self.firsts[:-1], sizes)
        asks |= opens & np.repeat(~self.have(asks), sizes)
        before = _count_before(asks)
        turn = np.where(asks, before[1:] - np.repeat(before[self.firsts[:-1]], sizes), 0)
        return [self.text(each) for each in (turn == 1, turn == 2, turn > 2, opens & (self.roles <= _DEVELOPER))]


@kernel
def _write_chats(text: Array, u64: Array, offsets: Array, roles: Array, firsts: Array, out: Array, ends: Array) -> None:
    ends[0] = size = 0
    for row in range(len(firsts) - 1):
        put(out, size, OPEN_ARRAY)
        for message in range(firsts[row], firsts[row + 1]):
            opening = at(roles, message) * _OPENING_BYTES
            size = copy_bytes(_OPENINGS, opening, opening + at(_OPENING_SIZES, at(roles, message)), out, size + 1)
            size = write_long_escaped(text, u64, offsets[message], offsets[message + 1], out, size) + 2
            out[size - 2], out[size - 1], out[size] = QUOTE, CLOSE_OBJECT, COMMA
        put(out, size, CLOSE_ARRAY)
        ends[row + 1] = size = size + 1


def _count_before(marks: Array) -> Array:
    return np.append(0, np.cumsum(marks)).astype(np.int32)


def _each_joined(texts: pa.Array, offsets: Array, separator: str) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(offsets, texts), pa.scalar(separator, texts.type))
