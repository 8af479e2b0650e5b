"""A conversation as the text that a model is trained on: whole, with its answers found, or else not at all."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.cleaning.searching import contain_any
from shardline.cleaning.trimming import stripped
from shardline.jit import Array
from shardline.kinds.chat.columns import ROLE_NAMES, Chats
from shardline.kinds.chat.messages import REASONING_KEYS, Message
from shardline.kinds.chat.rendering.dialect import INLINE, dialect_of, linked, said
from shardline.kinds.chat.rendering.losses import losses
from shardline.kinds.chat.rendering.outlines import Outline, filled_in, pieces_of, slotted
from shardline.kinds.chat.rendering.template import ChatTemplate
from shardline.kinds.chat.rendering.tracing import MARK, Part, Trace
from shardline.kinds.chat.rendering.turns import Span, Turns
from shardline.kinds.chat.rendering.watching import WatchedTemplate
from shardline.kinds.chat.training_marks import UNTRAINED
from shardline.reasons import Reason

RESERVED = MARK
"""No message may hold this."""


class Renderer:
    def __init__(self, source: str, variables: Mapping[str, str], special_tokens: Sequence[str], last_only: bool):
        self._dialect = dialect_of(ChatTemplate(source, variables))
        self._watched = WatchedTemplate(source, variables)
        self._turns = Turns(self._dialect, special_tokens, variables.get("eos_token", ""))
        self._last_only = last_only
        self._moved = frozenset[str]() if INLINE in self._dialect.reasoning_places else frozenset({"</think>"})
        self._outline = lru_cache(4096)(self._make_outline)
        self.stop_tokens = self._turns.stop_tokens
        self.takes_texts = not self._dialect.content_as_parts

    def text(self, messages: list[Message], tools: Any, prompting: bool = False) -> str:
        """The rendered chat, unchecked. Raises whatever the template does."""
        return self._dialect.render(*self._dialect.adapted(messages, tools), prompting)

    def adapted(self, messages: list[Message], tools: Any) -> tuple[list[Message], Any]:
        """The messages and tools just as the template gets them."""
        messages, tools = self._dialect.adapted(messages, tools)
        return self._dialect.with_contents_adapted(messages), tools

    def parts(self, messages: list[Message], tools: Any) -> list[str] | Reason:
        """The text, as what is not trained and what is, in turn."""
        if tools is None and sum(map(len, messages)) == 2 * len(messages) and (parts := self._by_outline(messages)):
            return parts
        try:
            messages, tools = self._dialect.adapted(messages, tools)
        except ValueError:
            return Reason.BAD_MESSAGES
        outcome = self._by_tracing(messages, tools)
        if outcome is Reason.TEMPLATE_ERROR and any("tool_calls" in message for message in messages):
            return self._by_tracing(linked(messages, afresh=True), tools)
        return outcome

    def outlined(self, chats: Chats, wanted: Array, prompting: bool = False) -> pa.ListArray:
        """`parts` for the wanted chats that the template is proven to only copy, and null for the others.

        With `prompting` there is one part, which is the `text`.
        """
        buffers = [None, pa.py_buffer(chats.firsts), pa.py_buffer(chats.roles)]
        casts = pa.Array.from_buffers(pa.binary(), len(wanted), buffers)
        casts = pc.if_else(wanted & chats.is_plain, casts, b"").dictionary_encode()
        roles = [tuple(ROLE_NAMES[role] for role in each) for each in casts.dictionary.to_pylist()]
        found = [self._outline(each, prompting) if each else None for each in roles]
        outlines = [each if each and each.searches is not None else None for each in found]

        contents, sizes = chats.contents, pc.binary_length(chats.contents).to_numpy()
        unproven = (sizes == 0) | (pc.binary_length(stripped(contents)).to_numpy() != sizes)
        if searches := {text for each in filter(None, outlines) for text in each.searches or ()}:
            unproven |= contain_any(contents, searches)
        choices = np.where(chats.have(unproven), len(outlines), casts.indices.to_numpy())

        for choice, row in zip(*np.unique(choices, return_index=True), strict=True):  # as a check on the proof
            if choice < len(outlines) and outlines[choice]:
                texts = contents[chats.firsts[row] : chats.firsts[row + 1]].to_pylist()
                chat = list(map(said, roles[choice], texts, strict=True))
                outlines[choice] = outlines[choice] if self._by_outline(chat, prompting) else None
        return filled_in([*outlines, None], choices, chats)

    def _by_outline(self, messages: list[Message], prompting: bool = False) -> list[str] | None:
        if not (outline := self._outline(tuple([message["role"] for message in messages]), prompting)):
            return None
        try:
            text = self._dialect.render(messages, prompting=prompting)
        except Exception:
            return None
        parts = outline.filled(contents := [message["content"] for message in messages])
        moved = any(text in content for text in self._moved for content in contents)
        return None if moved or "".join(parts) != text + outline.closer else parts

    def _make_outline(self, roles: tuple[str, ...], prompting: bool) -> Outline | None:
        if self._dialect.adapted(messages := slotted(roles), None)[0] != messages:
            return None
        try:
            text = self._dialect.render(messages, prompting=prompting)
        except Exception:
            return None
        if isinstance(parts := [text] if prompting else self._by_tracing(messages, None), Reason):
            return None
        searches = self._watched.searches(self._dialect.with_contents_adapted(messages), prompting)
        closer = "".join(parts)[len(text) :]
        return Outline(list(map(pieces_of, parts)), closer, None if searches is None else searches | self._moved)

    def _by_tracing(self, messages: list[Message], tools: Any) -> list[str] | Reason:
        answers = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
        trained = {number for number in answers[-1 if self._last_only else 0 :] if messages[number].get("weight") != 0}
        try:
            text = self._dialect.render(list(map(without_edges, messages)), tools)
            trace = self._dialect.trace(messages, tools)
        except Exception:  # templates raise on purpose, and trip over messages that they do not expect
            return Reason.TEMPLATE_ERROR
        if lost := next(losses(trace, messages, tools, trained, bool(self._dialect.call_reasoning_places)), None):
            return lost
        if trace.text != text or any(each.part is Part.CONTENT and each.message in trained for each in trace.repeated):
            return Reason.ANSWERS_NOT_FOUND
        spans = list(self._turns.spans(trace, messages, trained))
        is_open = spans and spans[-1].stop is None and spans[-1].room.stop == len(text)
        if is_open and (closer := self._turns.closer_of(spans[-1])):
            text += closer
            spans[-1] = spans[-1]._replace(stop=len(text))
        for at, (span, following) in enumerate(pairwise(spans)):
            if span.stop is None and span.room.stop == following.places[0].start:
                spans[at] = span._replace(stop=following.start)  # the template makes one turn of the two
        if any(span.stop is None for span in spans):
            return Reason.NO_STOP_TOKEN
        edges = [0, *(edge for bounds in _trained_ranges(trace, spans) for edge in bounds), len(text)]
        return [text[start:stop] for start, stop in pairwise(edges)]


def without_edges(message: Message) -> Message:
    keys = {"content", *REASONING_KEYS}.intersection(message) if "partly_trained" in message else ()
    return message | {key: message[key].replace(UNTRAINED, "") for key in keys} if keys else message


def _trained_ranges(trace: Trace, spans: list[Span]) -> Iterator[tuple[int, int]]:
    """The ranges of the text that are trained.

    A template's own `{% generation %}` blocks decide, but never take in another message or leave out a stop.
    """
    done, block_starts, block_stops = 0, trace.generated[::2], trace.generated[1::2]
    for span in spans:
        start, stop = span.start, span.stop or 0
        if trace.generated:
            first, last = bisect_right(block_stops, start), bisect_left(block_starts, stop) - 1
            if first > last:
                continue
            if block_starts[first] >= span.room.start:
                start = min(block_starts[first], span.places[0].start)
            if block_stops[last] <= span.room.stop:
                stop = max(stop, block_stops[last])
        edges = [max(start, done)]
        for place in (place for place in span.places if place.piece.part is Part.UNTRAINED):
            if place.piece.value != (len(edges) % 2 == 1):  # its partner went with reasoning that the template stripped
                edges.pop()
            edges.append(place.start)
        edges.append(stop)
        yield from zip(edges[::2], edges[1::2], strict=False)
        done = stop
