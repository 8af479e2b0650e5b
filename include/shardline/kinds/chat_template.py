"""Renders a conversation as `apply_chat_template` does, and finds its answers in the result."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from os.path import commonprefix
from typing import Any, NoReturn, override

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from shardline.errors import SpecError

Message = dict[str, Any]

# Unicode keeps these for a program's own use.
MARK, _SLOT = "\ufdd0", "\ufdd1"
RESERVED = f"[{MARK}{_SLOT}]"
_TODAY = datetime(2024, 7, 26)  # a build must not depend on the day that it runs


class AnswersNotFound(Exception):
    pass


class _Generation(Extension):
    tags = {"generation"}

    @override
    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return [nodes.Output([nodes.TemplateData(MARK)]), nodes.Scope(body), nodes.Output([nodes.TemplateData(MARK)])]


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class _Sandbox(ImmutableSandboxedEnvironment):
    """Spares the checks for the two look-ups that templates make for every message, and that are always safe."""

    @override
    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is LoopContext and attribute in ("first", "last", "index", "index0"):
            return getattr(obj, attribute)
        if type(obj) is dict and attribute in ("role", "content", "tool_calls") and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


class ChatTemplate:
    def __init__(self, source: str, variables: Mapping[str, str], special_tokens: Sequence[str]) -> None:
        environment = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _Generation])
        environment.filters["tojson"] = _to_json
        constants = {"raise_exception": _refuse, "strftime_now": _TODAY.strftime, "documents": None, **variables}
        self._constants = {**environment.globals, **constants}
        try:
            self._template = environment.from_string(source)
        except TemplateSyntaxError as error:
            raise SpecError(
                f"The chat template is not valid Jinja, at its line {error.lineno}: {error.message}"
            ) from None
        self._has_markers = re.search(r"\{%-?\s*generation\s*-?%\}", source) is not None
        self._special = re.compile("|".join(map(re.escape, sorted(special_tokens, key=len, reverse=True))) or "(?!)")
        self._outline = lru_cache(4096)(self._make_outline)

    def render(self, messages: list[Message], tools: Any = None, add_generation_prompt: bool = False) -> str:
        # Quicker than `Template.render`, which copies its globals through a ChainMap for every call.
        variables = {"messages": messages, "tools": tools, "add_generation_prompt": add_generation_prompt}
        return "".join(
            self._template.root_render_func(self._template.new_context(self._constants | variables, shared=True))
        )

    def parts(self, messages: list[Message], tools: Any = None) -> list[str]:
        """The rendered text, as what is not an answer and what is, in turn. An answer includes its end token."""
        text = self.render(messages, tools)
        if self._has_markers:
            return text.split(MARK)
        # Most templates only put text around each message, and then one search serves every chat with the same roles.
        if tools is None and (outline := self._outline(tuple([message["role"] for message in messages]))):
            parts = outline.format(*[message["content"] for message in messages]).split(MARK)
            if "".join(parts) == text:
                return parts
        return self._search(text, messages, tools)

    def _make_outline(self, roles: tuple[str, ...]) -> str | None:
        messages = [{"role": role, "content": f"{_SLOT}{number}{_SLOT}"} for number, role in enumerate(roles)]
        try:
            marked = MARK.join(self._search(self.render(messages), messages, None))
        except Exception:  # the real messages may have what the template needs
            return None
        return re.sub(rf"{_SLOT}(\d+){_SLOT}", r"{\1}", marked.replace("{", "{{").replace("}", "}}"))

    def _search(self, text: str, messages: list[Message], tools: Any) -> list[str]:
        """Render again with one answer swapped for a placeholder. What stays the same is not that answer.

        Rendering only the turns before it would not do: templates treat the last turn differently.
        """
        parts: list[str] = []
        position = 0
        for number, message in enumerate(messages):
            if message["role"] == "assistant":
                swapped = [*messages[:number], {"role": "assistant", "content": MARK}, *messages[number + 1 :]]
                pieces = self.render(swapped, tools).split(MARK)
                if len(pieces) != 2:
                    raise AnswersNotFound
                start = self._start_of(text, pieces[0], position)
                rest = pieces[1][self._end_of_turn(pieces[1]) :]
                end = len(text) - len(rest)
                if not (position <= start < end and text.endswith(rest)):
                    raise AnswersNotFound
                parts += text[position:start], text[start:end]
                position = end
        return [*parts, text[position:]]

    def _start_of(self, text: str, before: str, earliest: int) -> int:
        """An answer starts where the generation prompt would end, so an empty reasoning block is part of it."""
        header, lead, _ = self._usual_turn
        if header and (found := before.rfind(header, earliest)) >= 0 and text.startswith(before[:found] + header):
            return found + len(header)
        before = before.removesuffix(lead)
        return len(before) if text.startswith(before) else -1

    def _end_of_turn(self, after: str) -> int:
        """How much of what follows an answer ends its turn."""
        *_, ending = self._usual_turn
        usual, token = self._special.search(ending), self._special.search(after)
        # A special token further on may be that of a later turn.
        if usual and token and after[: token.start()].strip() in ("", ending[: usual.start()].strip()):
            return token.end()
        return len(ending) if after.startswith(ending) else len(commonprefix([after, ending]).rstrip())

    @cached_property
    def _usual_turn(self) -> tuple[str, str, str]:
        """What the template writes to prompt for an answer, between that and the answer, and after it."""
        question = [{"role": "user", "content": _SLOT}]
        plain, prompted = self.render(question), self.render(question, add_generation_prompt=True)
        before, _, ending = self.render([*question, {"role": "assistant", "content": MARK}]).partition(MARK)
        lead = before[len(prompted) :] if before.startswith(prompted) else ""
        return prompted[len(plain) :] if prompted.startswith(plain) else "", lead if lead.isspace() else "", ending
