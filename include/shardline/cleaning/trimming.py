"""Space around a text is noise, but the indentation of its first line is content."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Python and Arrow read these patterns alike, which they would not with \s.
_SPACES = "\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_INK = f"[^{_SPACES}]"
_BLANK_LINES = rf"^[{_SPACES}]*[\r\n]"
_INDENTS = (
    rf"(?: {{0,3}}\t| {{4}})[ \t]*{_INK}",  # too deep to be stray
    *(rf" {{{depth}}}{_INK}.*[\r\n] {{{depth}}}{_INK}" for depth in (1, 2, 3)),  # as deep as another line
    rf" {{2,3}}[^{_SPACES}A-Z](?:.*[^ ])?\z",  # neither a sentence, nor padded on both sides
)
_INDENTED = re.compile(rf"(?s)(?:{_BLANK_LINES}|^)(?:{'|'.join(_INDENTS)})")


def trimmed(text: str) -> str:
    if text[:1].isspace() and _INDENTED.match(text):
        return re.sub(_BLANK_LINES, "", text).rstrip()
    return text.strip()


def stripped(texts: pa.Array) -> pa.Array:
    """Each text with no space around it. Most have none, and then this is the same array."""
    if texts.type == pa.large_string() and len(texts) and texts.buffers()[2]:
        offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][: len(texts) + 1]
        data = np.frombuffer(texts.buffers()[2], np.int8)  # so that all but ASCII is below 0
        doubtful = texts.filter(np.minimum(data.take(offsets[:-1], mode="clip"), data[offsets[1:] - 1]) <= ord(" "))
        if pc.utf8_trim_whitespace(doubtful).equals(doubtful):
            return texts
    return pc.utf8_trim_whitespace(texts)


def trimmed_column(texts: pa.Array) -> pa.Array:
    """`trimmed` for each text."""
    if (bare := stripped(texts)) is texts or not pc.utf8_is_space(pc.utf8_slice_codeunits(texts, 0, 1)).true_count:
        return bare
    indented = pc.match_substring_regex(texts, _INDENTED.pattern).fill_null(False)
    if not indented.true_count:
        return bare
    kept = pc.replace_substring_regex(texts.filter(indented), _BLANK_LINES, "")
    return pc.replace_with_mask(bare, indented, pc.utf8_rtrim_whitespace(kept))
