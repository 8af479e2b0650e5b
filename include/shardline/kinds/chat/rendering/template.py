"""Renders a conversation as `apply_chat_template` does."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn, override

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from shardline.errors import SpecError
from shardline.kinds.chat.messages import Message

_PLAIN_JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_DICT_METHODS = frozenset(dir(dict))
_TODAY = datetime(2024, 7, 26)  # a build must not depend on the day that it runs


class _Generation(Extension):
    tags = {"generation"}

    @override
    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return [
            nodes.Output([nodes.Name("__edge__", "load")]),
            nodes.Scope(body),
            nodes.Output([nodes.Name("__edge__", "load")]),
        ]


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options) if ensure_ascii or options else _PLAIN_JSON(value)


class Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _Generation])
        self.filters["tojson"] = _to_json

    @override
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Spares the checks for the two look-ups that templates make for every message, and that are always safe."""
        if type(obj) is LoopContext and attribute in ("first", "last", "index", "index0"):
            return getattr(obj, attribute)
        if type(obj) is dict and attribute not in _DICT_METHODS:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)


class ChatTemplate:
    def __init__(self, source: str, variables: Mapping[str, str], environment: Sandbox | None = None) -> None:
        environment = environment or Sandbox()
        constants = {"raise_exception": _refuse, "strftime_now": _TODAY.strftime, "documents": None, **variables}
        self._constants = {**environment.globals, **constants}
        try:
            self._template = environment.from_string(environment.parse(source))
        except TemplateSyntaxError as error:
            raise SpecError(
                f"The chat template is not valid Jinja, at its line {error.lineno}: {error.message}"
            ) from None

    def render(self, messages: list[Message], tools: Any = None, prompting: bool = False, edge: str = "") -> str:
        """The chat as text.

        Raises whatever the template does. `edge` is written around each `{% generation %}` block.
        """
        # Quicker than `Template.render`, which copies its globals through a ChainMap for every call.
        variables = {"messages": messages, "tools": tools, "add_generation_prompt": prompting, "__edge__": edge}
        return "".join(
            self._template.root_render_func(self._template.new_context(self._constants | variables, shared=True))
        )
