"""Most templates only put text around each message. Then one outline serves every chat with the same roles."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardline.jit import Array
from shardline.kinds.chat.columns import Chats
from shardline.kinds.chat.messages import Message
from shardline.kinds.chat.rendering.watching import SLOT

_SLOT = re.compile(rf"{SLOT}(\d+){SLOT}")


class Outline(NamedTuple):
    parts: list[list[str | int]]
    """Each part of the text, as fixed texts and the numbers of messages."""
    closer: str
    """What the parts have beyond the template's text."""
    searches: frozenset[str] | None
    """As `WatchedTemplate.searches` gives them."""

    def filled(self, contents: Sequence[str]) -> list[str]:
        return ["".join([contents[each] if isinstance(each, int) else each for each in part]) for part in self.parts]


def slotted(roles: Sequence[str]) -> list[Message]:
    return [{"role": role, "content": f"{SLOT}{number}{SLOT}"} for number, role in enumerate(roles)]


def pieces_of(part: str) -> list[str | int]:
    return [int(each) if place % 2 else each for place, each in enumerate(_SLOT.split(part))]


def filled_in(outlines: Sequence[Outline | None], choices: Array, chats: Chats) -> pa.ListArray:
    """`Outline.filled` for each chat and its choice of outline, with one copy of the text. Null if it has none."""
    parts = [outline.parts if outline else [] for outline in outlines]
    pieces = [piece for outline in parts for part in outline for piece in part]
    fixed = pa.array([each if isinstance(each, str) else "" for each in pieces], chats.contents.type)
    messages = np.array([each if isinstance(each, int) else -1 for each in pieces], np.int64)
    ends_part = np.zeros(len(pieces) + 1, bool)
    ends_part[list(accumulate(len(part) for outline in parts for part in outline))] = True

    sizes = np.array([sum(map(len, outline)) for outline in parts], np.int64)
    counts = sizes[choices]
    used = np.arange(counts.sum()) + np.repeat(np.cumsum(sizes)[choices] - np.cumsum(counts), counts)
    contents = len(fixed) + np.repeat(chats.firsts[:-1], counts) + messages[used]
    texts = pa.concat_arrays([fixed, chats.contents]).take(np.where(messages[used] < 0, used, contents))

    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[np.append(0, np.flatnonzero(ends_part[used + 1]) + 1)]
    values = pa.Array.from_buffers(texts.type, len(bounds) - 1, [None, pa.py_buffer(bounds), data])
    rows = np.append(0, np.cumsum(np.array(list(map(len, parts)))[choices])).astype(np.int32)
    return pa.ListArray.from_arrays(rows, values, mask=pa.array(counts == 0))
