"""Plain text, as one record to a line, a paragraph or a file."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.formats.records import Records, Reject
from shardline.formats.text_stream import TextStream
from shardline.reasons import Reason

# A CR at the very end may be half of a CRLF.
_WHOLE_RECORDS = {
    "line": re.compile(rb".*(\n|\r(?=[^\n]))", re.DOTALL),
    "paragraph": re.compile(rb".*(\n[ \t]*\r?\n|\r[ \t]*\r(?=[^\n]))", re.DOTALL),
    "file": re.compile(b""),
}
_SEPARATORS = {"line": r"\n", "paragraph": r"\n[ \t]*\n"}
_BLANK_FIRST_LINE = r"^[ \t]*\n"


def read_plain(stream: TextStream) -> Iterator[Records]:
    request, record = stream.request, stream.request.layout.text_record
    request.found.update(request.required)
    used = 0
    while stream.advance(used):
        window = stream.text[: stream.size].tobytes()
        whole = _WHOLE_RECORDS[record].match(window)
        used = stream.size if stream.final else whole.end() if whole else 0
        if not used:
            continue
        block = window[:used].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        texts = pa.array([block], pa.large_string())
        if record != "file":
            texts = pc.split_pattern_regex(texts, _SEPARATORS[record]).flatten()
            if not texts[-1].as_py():  # nothing follows the last separator
                texts = texts[:-1]
        heights = pc.count_substring(texts, "\n").to_numpy() + (2 if record == "paragraph" else 1)
        lines = stream.line + np.cumsum(heights) - heights
        stream.line += block.count(b"\n")
        if record == "paragraph":  # of a run of blank lines, the split may leave one, by where the block began
            lines += pc.match_substring_regex(texts, _BLANK_FIRST_LINE).to_numpy(zero_copy_only=False)
            texts = pc.replace_substring_regex(texts, _BLANK_FIRST_LINE, "", max_replacements=1)

        blank = pc.equal(pc.utf8_trim_whitespace(texts), "").to_numpy(zero_copy_only=False)
        rejects = [Reject(line, Reason.BLANK_LINE, "") for line in lines[blank].tolist()] if record == "line" else []
        texts = texts.filter(~blank)
        columns = [texts if column.required else pa.nulls(len(texts), texts.type) for column in request.columns]
        yield Records(lines[~blank], columns, rejects, used)
