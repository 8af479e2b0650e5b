"""Tells the plain files whose lines mean nothing apart: source code, configuration and markup."""

import re

_SUFFIXES = re.compile(
    "py[iwx]?|[cm]?[jt]sx?|[ch](pp|xx)?|cc|hh|cuh?|java|kts?|scala|groovy|gradle|go|rs|rb|php|swift|mm?|dart|lua|r|jl"
    "|hs|exs?|erl|clj[sc]?|lisp|scm|f90|zig|nim|sol|asm|(ba|z)?sh|ps1|bat|sql|proto|tf|cmake|mk|vue|svelte|s?css|less"
    "|ya?ml|toml|ini|cfg|x?html?|xml|mdx?|markdown|rst|tex|diff|patch"
)
_NAMES = ("makefile", "dockerfile", "cmakelists.txt")
_INDENTED_LINE = re.compile(rb"^(\t|  )[ \t]*\S", re.MULTILINE)
_LINE = re.compile(rb"^[ \t]*\S", re.MULTILINE)
_SAMPLE_BYTES = 1 << 16
_COMPRESSED = ("gz", "gzip", "zst", "zstd", "bz2")


def suffix_of(uri: str) -> str:
    """A file's last suffix that is not a compression's."""
    suffixes = uri.rpartition("/")[2].lower().split(".")[1:]
    return next((suffix for suffix in reversed(suffixes) if suffix not in _COMPRESSED), "")


def is_named_as_code(uri: str) -> bool:
    return bool(_SUFFIXES.fullmatch(suffix_of(uri))) or uri.rpartition("/")[2].lower() in _NAMES


def is_code(uri: str, head: bytes) -> bool:
    """Whether a file is source code.

    Indentation decides for other suffixes, since `.cs` and `.pl` also stand for Czech and Polish.
    """
    if is_named_as_code(uri) or head.startswith(b"#!/"):
        return True
    if suffix_of(uri) in ("", "txt", "text"):
        return False
    return 4 * len(_INDENTED_LINE.findall(head, 0, _SAMPLE_BYTES)) > len(_LINE.findall(head, 0, _SAMPLE_BYTES))
