"""A version's README.md."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from shardline.catalog.manifest import Manifest
from shardline.wording import one_line


def _as_text(value: object) -> str:
    """Escape whatever Markdown or HTML could take for markup."""
    return re.sub(r"[\\`*_\[\]<>|&!~#$:@]", lambda match: f"&#{ord(match[0])};", one_line(str(value)))


def render_card(manifest: Manifest, uri: str) -> str:
    environment = Environment(
        loader=PackageLoader("shardline.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": _as_text, "count": "{:,}".format}
    return environment.get_template("card.md.jinja").render(m=manifest, uri=uri)
