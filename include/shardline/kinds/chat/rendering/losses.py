"""What a rendering has left out of its conversation."""

import json
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any

from shardline.cleaning.trimming import trimmed
from shardline.kinds.chat.messages import RESULT_ROLES, Message
from shardline.kinds.chat.rendering.tracing import Part, Piece, Trace
from shardline.reasons import Reason

_WORD = re.compile("[A-Za-z0-9]+")
_OF_ROLE = dict.fromkeys(("system", "developer"), Reason.SYSTEM_LEFT_OUT) | dict.fromkeys(
    RESULT_ROLES, Reason.RESULT_LEFT_OUT
)


def losses(
    trace: Trace, messages: list[Message], tools: Any, trained: Container[int], keeps_reasoning: bool = False
) -> Iterator[Reason]:
    """The reasons for all that the template leaves out of a chat.

    `keeps_reasoning` says that the template has a place for it beside a call, so that stripping it is by design.
    """
    stops, starts = _bounds(trace)
    if tools:  # in the gaps only, since a call names its tool too
        gaps = " ".join(trace.text[stop:start] for stop, start in zip(stops, starts, strict=True))
        if not all(_is_defined(tool, gaps) for tool in tools):
            yield Reason.TOOLS_LEFT_OUT
    superseding = ("user", "assistant") if keeps_reasoning else ("user",)
    last = max((number for number, message in enumerate(messages) if message["role"] in superseding), default=0)
    for piece in trace.lost:
        if piece.part is Part.CALL:
            yield Reason.CALL_LEFT_OUT
        elif piece.part is Part.CONTENT and piece.value:
            yield _OF_ROLE.get(messages[piece.message]["role"], Reason.MESSAGE_LEFT_OUT)
        elif piece.part is Part.REASONING and piece.message in trained and piece.message >= last:
            yield Reason.REASONING_LEFT_OUT
    for number, place in enumerate(trace.places):
        if place.piece.part is Part.CALL:
            if not _has_arguments(place.piece, trace.text[stops[number] : starts[number + 1]]):
                yield Reason.CALL_LEFT_OUT
        elif place.piece.part is Part.CONTENT and place.piece.value[:1].isspace() and place.piece.message in trained:
            text = trimmed(place.piece.value)
            if not trace.text.endswith(text[: len(text) - len(text.lstrip())], 0, place.start):
                yield Reason.INDENT_LEFT_OUT


def _bounds(trace: Trace) -> tuple[list[int], list[int]]:
    """Where each gap around the rendered pieces opens, and where it closes."""
    return [0, *(place.stop for place in trace.places)], [*(place.start for place in trace.places), len(trace.text)]


def _is_defined(tool: Any, text: str) -> bool:
    function = tool.get("function", tool) if isinstance(tool, dict) else {"name": tool}
    if not isinstance(function, dict):
        return _appears(function, text)
    parameters = function.get("parameters")
    names = parameters.get("properties") if isinstance(parameters, dict) else None
    wanted = function.get("name"), function.get("description"), *(names or ())
    return all(map(_appears, wanted, repeat(text), strict=False))


def _has_arguments(call: Piece, text: str) -> bool:
    arguments = call.value.get("arguments")
    if isinstance(arguments, str) and arguments not in text:
        with suppress(ValueError):
            arguments = json.loads(arguments)
    return _appears(arguments, text)


def _appears(value: Any, text: str) -> bool:
    """Whether a text was rendered.

    Every template has its own way to quote, so a text that is not there as it stands goes by its outer words.
    """
    if type(value) is str and value in text:
        return True
    if isinstance(value, dict):
        return all(_appears(key, text) and _appears(each, text) for key, each in value.items() if each is not None)
    if isinstance(value, list):
        return all(_appears(each, text) for each in value)
    if value is None or isinstance(value, bool | float) or str(value) in text:
        return True
    words = _WORD.findall(str(value))
    return all(word in text for word in (*words[:3], *words[-3:]))
