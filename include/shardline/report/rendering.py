"""The one Jinja environment. HTML templates escape everything; Markdown ones use the `text` filter."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from shardline.wording import one_line


def _as_markdown_text(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&!~#$:@]", lambda match: f"&#{ord(match[0])};", one_line(str(value)))


def _breakable(text: str) -> Markup:
    """A long name that may wrap after each of its parts."""
    return Markup("<wbr>").join(re.split(r"(?<=[/_.:>|])", one_line(text)))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("shardline.report"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": _as_markdown_text, "line": one_line, "n": "{:,}".format, "repr": repr}
    environment.filters["breakable"] = _breakable
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.jinja").render(values)
