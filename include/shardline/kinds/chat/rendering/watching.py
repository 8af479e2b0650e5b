"""Proves that a template only copies the contents of a chat, so that one rendering can stand for many.

The chat is rendered with a slot for each content, while every filter, test, comparison, call and look-up is watched.
Whatever is not known here to give the same answer for any content spoils the proof.
"""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import reduce, wraps
from typing import Any, override

from jinja2 import Undefined, nodes
from jinja2.runtime import Context, Macro
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from shardline.kinds.chat.messages import Message
from shardline.kinds.chat.rendering.template import ChatTemplate, Sandbox

SLOT = "\ufdd3"
_ESCAPED_SLOT = ascii(SLOT)[1:-1]
_ONE_SLOT = re.compile(rf"{SLOT}\d+{SLOT}")
_TESTS_OF_OPERATORS = {"gteq": "ge", "lteq": "le", "notin": "in"}

_COPY_OR_ASK_A_TYPE = {"string", "safe", "default", "d", "defined", "undefined", "none", "mapping", "iterable"}
_COPY_OR_ASK_A_TYPE |= {"sequence", "number", "integer", "float", "boolean", "true", "false", "callable"}
_STRIP = {"trim", "strip", "lstrip", "rstrip"}
_COMPARE = {"eq", "equalto", "==", "ne", "!="}
_SEARCH = {"startswith", "endswith", "split", "rsplit", "partition", "rpartition", "replace", "find", "rfind"}
_SEARCH |= {"removeprefix", "removesuffix", "count", "contains", *_COMPARE}
_ARRANGE = {"length", "count", "list", "first", "last", "reverse", "items", "keys", "values", "get", "join", "parts"}
_ARRANGE |= {"map", "select", "reject", "selectattr", "rejectattr"}  # whose own filters and tests are watched


class _Spoilt(BaseException):
    """Not an Exception, some of which Jinja swallows."""


class _Length:
    """That of a text with a slot, of which it is known only that it is over 0."""

    def __repr__(self) -> str:
        return _ESCAPED_SLOT


class WatchedTemplate(ChatTemplate):
    def __init__(self, source: str, variables: Mapping[str, str]) -> None:
        self._watcher = _Watcher()
        super().__init__(source, variables, self._watcher)

    def searches(self, messages: list[Message], prompting: bool) -> frozenset[str] | None:
        """What the template looks for in the slots, or None if it does more than that.

        Contents that have none of it, are not empty, and have no space around them, are rendered as the slots are.
        """
        self._watcher.sought = set()
        try:
            text = self.render(messages, prompting=prompting)
        except _Spoilt, Exception:
            return None
        return None if _ESCAPED_SLOT in text else frozenset(self._watcher.sought)


class _Watcher(Sandbox):
    intercepted_binops = frozenset("%*")

    def __init__(self) -> None:
        super().__init__()
        self.sought: set[str] = set()
        self.filters["parts"] = lambda value: value
        for table in (self.filters, self.tests):
            table.update({name: self._watched(name, function) for name, function in table.items()})  # type: ignore[arg-type]

    def _watched(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def watched(*arguments: Any, **options: Any) -> Any:
            subject, *others = arguments[hasattr(function, "jinja_pass_arg") :]
            if name == "length" and isinstance(subject, str) and _has_slot(subject):
                return _Length()
            if isinstance(subject, _Length) and name in (*_COMPARE, "gt", "le") and others == [0]:
                return function(1, 0)
            self._note(name, subject, [*others, *options.values()])
            return function(*arguments, **options)

        return watched

    @override
    def parse(self, *arguments: Any, **options: Any) -> nodes.Template:
        return _Exposing().visit(super().parse(*arguments, **options)).set_environment(self)

    @override
    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if not isinstance(function, Macro) and function is not Namespace:
            given = [*arguments, *(value for key, value in options.items() if not key.startswith("_"))]
            subject = getattr(getattr(function, "__wrapped__", function), "__self__", None)
            self._note(getattr(function, "__name__", ""), subject, given)
        return super().call(context, function, *arguments, **options)

    @override
    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        self._note(operator, left, [right])
        return super().call_binop(context, operator, left, right)

    @override
    def getitem(self, obj: Any, argument: Any) -> Any:
        if _has_slot(argument) or not isinstance(argument, str):
            self._note("parts", obj, [argument])
        return super().getitem(obj, argument)

    def _note(self, name: str, subject: Any, others: list[Any]) -> None:
        if name == "in":
            name, subject, others = "contains", others[0], [subject]
            subject = list(subject) if isinstance(subject, dict) else subject
        if name in _COMPARE and not _has_slot(subject):
            subject, others = others[0], [subject]
        if name in _COPY_OR_ASK_A_TYPE or not _has_slot([subject, others]):
            return
        if _has_slot(others[:1] if name == "get" else others):
            raise _Spoilt
        if not isinstance(subject, str):
            is_blind = name in _ARRANGE or (name in _COMPARE and others[0] in (None, ""))
        elif (name in _COMPARE and (others[0] == "" or not isinstance(others[0], str))) or (
            name in ("contains", "startswith") and _ESCAPED_SLOT not in subject and _is_settled(others, subject)
        ):
            is_blind = True
        elif name in _STRIP:
            is_blind = all(each is None or not each.strip() for each in others)
        else:
            is_blind = name in _SEARCH and bool(others) and self._is_absent(others[0], subject)
        if not is_blind:
            raise _Spoilt

    def _is_absent(self, sought: Any, text: str) -> bool:
        """Only a lone slot will do, or a match could lie half in it."""
        each_sought = sought if isinstance(sought, tuple) else (sought,)
        if not _ONE_SLOT.fullmatch(text) or any(not isinstance(each, str) or each in text for each in each_sought):
            return False
        self.sought.update(each_sought)
        return True


class _Exposing(NodeTransformer):
    """Turns what Jinja compiles to bare Python into tests and filters, which can be watched."""

    def visit_Compare(self, node: nodes.Compare) -> nodes.Expr:
        self.generic_visit(node)
        tests: list[nodes.Expr] = []
        for left, right in zip([node, *node.ops], node.ops, strict=False):
            test = nodes.Test(left.expr, _TESTS_OF_OPERATORS.get(right.op, right.op), [right.expr], [], None, None)  # type: ignore[attr-defined]
            tests.append(nodes.Not(test) if right.op == "notin" else test)
        return reduce(nodes.And, tests).set_lineno(node.lineno)  # type: ignore[return-value]

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Getitem:
        self.generic_visit(node)
        node.node = _in_parts(node.node) if isinstance(node.arg, nodes.Slice) else node.node
        return node

    def visit_For(self, node: nodes.For) -> nodes.For:
        self.generic_visit(node)
        node.iter = _in_parts(node.iter)
        return node


def _in_parts(value: nodes.Node) -> nodes.Filter:
    return nodes.Filter(value, "parts", [], [], None, None, lineno=value.lineno)


def _is_settled(sought: list[Any], text: str) -> bool:
    """Whether the text opens with what is sought, before its first slot."""
    return len(sought) == 1 and isinstance(sought[0], str) and text.partition(SLOT)[0].startswith(sought[0])


def _has_slot(value: Any) -> bool:
    """True too of what cannot be looked into, such as a generator."""
    if isinstance(value, str):
        return SLOT in value or _ESCAPED_SLOT in value
    if isinstance(value, list | tuple | dict):
        return any(map(_has_slot, value.items() if isinstance(value, dict) else value))
    return not (value is None or isinstance(value, int | float | range | datetime | Undefined))
