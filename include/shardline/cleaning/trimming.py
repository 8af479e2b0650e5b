"""Space around a text is noise, but the indentation of its first line is content."""

import re

_INDENT = re.compile(r"(?:\s*[\r\n])?([ \t]+)(?=\S)")
_SURELY_MEANT = 4


def trimmed(text: str) -> str:
    """A few stray spaces are no indentation, unless another line has just as many."""
    bare = text.strip()
    if text[:1].isspace() and (found := _INDENT.match(text)):
        indent = found[1]
        if "\t" in indent or len(indent) >= _SURELY_MEANT or re.search(rf"[\r\n]{indent}\S", bare):
            return indent + bare
    return bare
