"""Where each piece of a conversation ends up, found by rendering it with numbered marks around every piece."""

import re
from collections import Counter
from enum import Enum
from itertools import accumulate, cycle
from operator import itemgetter
from typing import Any, NamedTuple

from shardline.kinds.chat.messages import REASONING_KEYS, Message, split_reasoning
from shardline.kinds.chat.training_marks import UNTRAINED

MARK = "\ufdd1"
EDGE = f"{MARK}-1{MARK}"
"""The mark on either side of a `{% generation %}` block."""
_ESCAPED_MARK = ascii(MARK)[1:-1]
# Templates test how a turn starts and ends, as in `<tool_response>` or `/nothink`, so marks go inside of those.
_OPENING = re.compile(r"\s*(?:(?:<[^<>\s]+>|/\w+)\s*)?")
_CLOSING = re.compile(r"\s*(?:<[^<>\s]+>|/\w+)?\s*\Z")
_LONGEST_CLOSING = 64


class Part(Enum):
    CONTENT = "content"
    REASONING = "reasoning"
    CALL = "call"
    UNTRAINED = "an edge of what is not to be trained"


class Piece(NamedTuple):
    message: int
    part: Part
    value: Any
    """The text, the call, or whether the edge is an opening one."""


class Place(NamedTuple):
    piece: Piece
    start: int
    stop: int


class Trace(NamedTuple):
    text: str
    places: list[Place]
    """In order of the text."""
    lost: list[Piece]
    repeated: list[Piece]
    generated: list[int]
    """Where each `{% generation %}` block starts and stops."""


class Marks:
    def __init__(self, messages: list[Message]) -> None:
        self._pieces: list[Piece] = []
        self.messages = [self._marked(number, message) for number, message in enumerate(messages)]

    def _marked(self, number: int, message: Message) -> Message:
        content = message["content"]
        if message["role"] != "assistant":
            start, stop = len(content) - len(content.lstrip()), len(content)
            if content.startswith(("<", "/"), start) or "/" in content[-_LONGEST_CLOSING:]:
                start = next(_OPENING.finditer(content)).end()
                stop = next(_CLOSING.finditer(content, max(start, stop - _LONGEST_CLOSING))).start()
            if start == stop and message["role"] in ("system", "developer"):  # empty, or only a switch
                return message
            inner = self._around(Piece(number, Part.CONTENT, content), content[start:stop])
            return message | {"content": content[:start] + inner + content[stop:]}
        opening, reasoning, closing, answer = split_reasoning(content)
        marked = opening + self._inside(number, Part.REASONING, reasoning) + closing
        marked += self._inside(number, Part.CONTENT, answer)
        changes: Message = {
            key: self._inside(number, Part.REASONING, message[key]) for key in REASONING_KEYS if key in message
        }
        changes["content"] = marked
        if message.get("partly_trained"):
            opens = cycle([True, False])
            for key, text in changes.items():
                changes[key] = re.sub(
                    UNTRAINED, lambda _: self._around(Piece(number, Part.UNTRAINED, next(opens)), ""), text
                )
        if calls := message.get("tool_calls"):
            changes["tool_calls"] = [self._marked_call(number, call) for call in calls]
        return message | changes

    def _marked_call(self, number: int, call: Message) -> Message:
        name = self._around(Piece(number, Part.CALL, call["function"]), call["function"]["name"])
        return call | {"function": call["function"] | {"name": name}}

    def _inside(self, number: int, part: Part, text: str) -> str:
        """The text with its marks inside the space around it, which templates trim."""
        if not (bare := text.strip()):
            return text
        before, _, after = text.partition(bare)
        return before + self._around(Piece(number, part, text), bare) + after

    def _around(self, piece: Piece, text: str) -> str:
        self._pieces.append(piece)
        number = 2 * len(self._pieces) - 2
        return f"{MARK}{number}{MARK}{text}{MARK}{number + 1}{MARK}"

    def trace(self, rendered: str) -> Trace:
        pieces = rendered.replace(_ESCAPED_MARK, MARK).split(MARK)  # as `tojson` may write it
        texts, numbers = pieces[::2], list(map(int, pieces[1::2]))
        found = list(zip(numbers, accumulate(map(len, texts)), strict=False))
        positions = dict(reversed(found))
        edges = [position for number, position in found if number < 0] if -1 in positions else []
        places, lost, repeated = [], [], []
        for number, piece in enumerate(self._pieces):
            if 2 * number in positions and 2 * number + 1 in positions:
                places.append(Place(piece, positions[2 * number], positions[2 * number + 1]))
            else:
                lost.append(piece)
        if len(found) - len(edges) > len(positions) - bool(edges):
            repeated = [self._pieces[number // 2] for number, count in Counter(numbers).items() if count > 1 <= number]
        places.sort(key=itemgetter(1))
        return Trace("".join(texts), places, lost, repeated, edges[: len(edges) // 2 * 2])
