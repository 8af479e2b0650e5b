"""Where a template starts and ends an answer, learned from how it renders a few small chats."""

import re
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from os.path import commonprefix
from typing import NamedTuple

from shardline.kinds.chat.messages import RESULT_ROLES, Message
from shardline.kinds.chat.rendering.dialect import (
    ANSWER,
    QUESTION,
    RESULT,
    TOOLS,
    WITH_CALL,
    Dialect,
    said,
    sample_call,
)
from shardline.kinds.chat.rendering.tracing import Part, Place, Trace

# By their look too, since a template may be used with a tokenizer that spells them out.
_LIKE_A_TOKEN = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
_LETTERS_AT_END = re.compile(r"\w+\Z")


class Span(NamedTuple):
    start: int
    stop: int | None
    """After its stop token, or None if nothing ends it."""
    places: list[Place]
    room: range
    """From the end of the message before it to the start of the next."""


class Turns:
    def __init__(self, dialect: Dialect, special_tokens: Sequence[str], end_token: str) -> None:
        self._dialect = dialect
        self._token = re.compile("|".join([*map(re.escape, sorted(special_tokens, key=len)[::-1]), _LIKE_A_TOKEN]))
        self._lead = lru_cache(1024)(self._find_lead)
        self._prompts = self._prompt_after([QUESTION]), self._prompt_after(WITH_CALL[:3])

        ending, between = self._ending([QUESTION, ANSWER]), self._gap([QUESTION, ANSWER, QUESTION, ANSWER], 1)
        stops = self._shared_tokens(ending, between)[-1:] or self._tokens(ending)[:1] + self._tokens(between)[:1]
        opens_next_turn = bool(stops) and not self._tokens(ending)
        if opens_next_turn:
            stops += self._tokens(self._gap([QUESTION, ANSWER, said("system", "Rule"), QUESTION, ANSWER], 1))[:1]
        self._closers = dict.fromkeys(Part, stops[0] if opens_next_turn else end_token)

        # What also stands between two calls closes a call, not the turn.
        calls = self._tokens(self._gap([QUESTION, sample_call("look", "seek"), RESULT, RESULT, ANSWER], 1, first=True))
        ending, between = self._ending(WITH_CALL[:2]), self._gap(WITH_CALL, 1)
        if opens_next_turn:
            call_stops = self._tokens(between)[len(self._tokens(ending)) :][:1]
            self._closers[Part.CALL] = (call_stops or stops)[0]
        elif {*stops, end_token}.isdisjoint(self._tokens(ending)):
            call_stops = [token for token in self._shared_tokens(ending, between)[-1:] if token not in calls]
        else:
            call_stops = []
        self.stop_tokens = [*stops, *call_stops, *filter(None, [end_token])]
        self._stop = re.compile("|".join(map(re.escape, self.stop_tokens)) or "(?!)")

    def spans(self, trace: Trace, messages: list[Message], wanted: Container[int]) -> Iterator[Span]:
        """Where each answer lies in the text. An answer has several if the template puts other messages inside it."""
        runs = [(number, list(run)) for number, run in groupby(trace.places, lambda place: place.piece.message)]
        position, after_result = 0, False
        for at, (number, places) in enumerate(runs):
            last = max(place.stop for place in places)
            if messages[number]["role"] == "assistant":
                limit = runs[at + 1][1][0].start if at + 1 < len(runs) else len(trace.text)
                stop = found.end() if (found := self._stop.search(trace.text, last, limit)) else None
                if number in wanted:
                    lead = self._lead(trace.text[position : places[0].start], self._prompts[after_result])
                    yield Span(position + lead, stop, places, range(position, limit))
                last = stop or last
            position, after_result = last, messages[number]["role"] in RESULT_ROLES

    def closer_of(self, span: Span) -> str:
        """What ends a last answer that the template leaves open."""
        return self._closers[span.places[-1].piece.part]

    def _find_lead(self, gap: str, prompt: str) -> int:
        """Where in a gap the answer starts: where the generation prompt would end, so before any empty reasoning."""
        anchors = [found.span() for found in self._token.finditer(prompt)] or [(0, len(prompt.rstrip()))]
        start, rest = 0, prompt
        for opening, closing in reversed(anchors):
            if ends := [found.end() for found in re.finditer(re.escape(prompt[opening:closing]), gap)]:
                rest = prompt[closing:]
                start = max(ends, key=lambda end: len(commonprefix([gap[end:], rest])))
                break
        cut = start + len(commonprefix([gap[start:], rest]))
        if inside := next((each for each in self._token.finditer(gap, start) if each.start() < cut < each.end()), None):
            return inside.start()
        word = _LETTERS_AT_END.search(gap, start, cut) if gap[cut : cut + 1].isalnum() else None
        return word.start() if word else cut

    def _prompt_after(self, messages: list[Message]) -> str:
        """What follows the last message when the model is to answer."""
        prompt, last = self._gap(messages, len(messages) - 1, prompting=True), len(messages) - 1
        if prompt != self._gap(messages, last):
            return prompt
        return self._gap([*messages, ANSWER, QUESTION, ANSWER], last).rstrip(" ") or prompt

    def _ending(self, messages: list[Message]) -> str:
        """What follows the last message, less the prompt that some templates write unasked."""
        ending, unasked = self._gap(messages, len(messages) - 1), self._gap([QUESTION], 0)
        if unasked == self._gap([QUESTION], 0, prompting=True) == self._prompts[0] and ending.endswith(unasked):
            return ending.removesuffix(unasked) + "".join(self._tokens(unasked)[:1])
        return ending

    def _gap(self, messages: list[Message], number: int, prompting: bool = False, first: bool = False) -> str:
        """The text between a message's last piece, or its `first`, and the next. Empty if the template has none."""
        try:
            tools = TOOLS if any("tool_calls" in message for message in messages) else None
            adapted, tools = self._dialect.adapted(messages, tools)
            trace = self._dialect.trace(adapted, tools, prompting)
        except Exception:
            return ""
        number += len(adapted) - len(messages)  # the tools may have become a system turn
        own = [at for at, place in enumerate(trace.places) if place.piece.message == number]
        if len(own) <= first:
            return ""
        at = own[0 if first else -1]
        return trace.text[trace.places[at].stop : next((place.start for place in trace.places[at + 1 :]), None)]

    def _tokens(self, text: str) -> list[str]:
        return self._token.findall(text)

    def _shared_tokens(self, one: str, other: str) -> list[str]:
        return self._tokens(commonprefix([one, other]))
