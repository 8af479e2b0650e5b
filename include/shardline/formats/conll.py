"""CoNLL files: a word a line, and a blank line between sentences. A record is a sentence, and each field a list."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.formats.conll_fields import BLANK, UNIVERSAL, Fields, fields_of, with_plain_lines
from shardline.formats.lists import as_json
from shardline.formats.records import Column, ReadRequest, Records, Reject
from shardline.formats.text_stream import TextStream
from shardline.jit import Array, text_buffers
from shardline.reasons import Reason

_WHOLE_SENTENCES = re.compile(rf".*(\n{BLANK}\r*\n|\r{BLANK}\r(?=[^\n]))".encode(), re.DOTALL)
_NO_WORD = r"^\d+[-.]\d+[ \t]"
"""CoNLL-U's contractions, whose words follow them, and its empty nodes."""
_NEVER_UNDERSCORE = ("upos", "xpos", "head", "deprel")
"""In these fields of CoNLL-U, `_` means that the word was not annotated."""


def read_conll(stream: TextStream) -> Iterator[Records]:
    request, fields = stream.request, fields_of(stream)
    places = [_place_of(request, column, fields) for column in request.columns]
    request.found.update(column.name for column, at in zip(request.columns, places, strict=True) if at is not None)
    if missing := request.missing:
        raise request.lacks(missing, dict.fromkeys([*fields.implied, *fields.names]), "name them in source.columns, ")
    used = 0
    while stream.advance(used):
        window = stream.text[: stream.size].tobytes()
        used = len(window) if stream.final else whole.end() if (whole := _WHOLE_SENTENCES.match(window)) else 0
        block = with_plain_lines(window[:used])
        lines = pc.ascii_trim(pc.split_pattern(pa.array([block], pa.large_string()), "\n").flatten(), " \t")
        starts, is_word = _sentences(lines, fields)
        if is_word.any():
            yield _records(lines, starts, is_word, stream.line, fields, places)._replace(raw_bytes=used)
        stream.line += len(lines) - 1


def _place_of(request: ReadRequest, column: Column, fields: Fields) -> int | None:
    if named := request.positions_of(column.name, fields.names):
        return named[0]
    implied = request.positions_of(column.name, list(fields.implied))
    return list(fields.implied.values())[implied[0]] if implied else None


def _gaps(lines: pa.Array, fields: Fields) -> Array:
    text, offsets = text_buffers(lines)
    # The pattern is slow, and most lines start as no gap does.
    may_start = np.array([not bytes([byte]).isalnum() for byte in range(256)])
    may_start[list(fields.header[0].encode()[:1]) if fields.header else []] = True
    is_gap = may_start.take(text.take(offsets[:-1])) | (np.diff(offsets) == 0)
    is_gap[is_gap] = pc.match_substring_regex(lines.filter(is_gap), fields.gap)
    return is_gap


def _sentences(lines: pa.Array, fields: Fields) -> tuple[Array, Array]:
    """For each line: the line on which its sentence starts, and whether it has a word."""
    is_gap = _gaps(lines, fields)
    starts = np.maximum.accumulate(np.where(is_gap, np.arange(1, len(lines) + 1), 0))
    is_comment = np.array(pc.starts_with(lines, "#"))
    if fields.numbered:
        return starts, ~(is_gap | is_comment | np.asarray(pc.match_substring_regex(lines, _NO_WORD)))
    is_comment[is_comment] = pc.match_substring_regex(lines.filter(is_comment), fields.comment)
    return starts, ~(is_gap | is_comment)


def _records(
    lines: pa.Array, starts: Array, is_word: Array, first_line: int, fields: Fields, places: list[int | None]
) -> Records:
    words, starts, numbers = lines.filter(is_word), starts[is_word], np.flatnonzero(is_word)
    cells = pc.split_pattern(words, "\t") if fields.tabbed else pc.ascii_split_whitespace(words)
    firsts = np.flatnonzero(np.diff(starts, prepend=-1))
    sizes = np.diff(firsts, append=len(starts))
    broken = np.logical_or.reduceat(cells.value_lengths().to_numpy() != len(fields.names), firsts)
    rejects = [
        Reject(first_line + start, Reason.WRONG_FIELD_COUNT, "\n".join(lines[start : last + 1].to_pylist()))
        for start, last in zip(starts[firsts[broken]].tolist(), numbers[(firsts + sizes - 1)[broken]], strict=True)
    ]
    sound = cells.offsets.to_numpy()[:-1][np.repeat(~broken, sizes)]
    bounds = np.cumulative_sum(sizes[~broken], include_initial=True)

    def column(place: int | None) -> pa.Array:
        if place is None:
            return pa.nulls(len(bounds) - 1, pa.large_string())
        items = cells.values.take(sound + place)
        items = _as_typed(items, fields.quoted) if fields.tabbed else items
        if fields.names == UNIVERSAL and UNIVERSAL[place] in _NEVER_UNDERSCORE:
            items = pc.if_else(pc.equal(items, "_"), "", items)
        return as_json(pa.LargeListArray.from_arrays(bounds, items))

    return Records(first_line + starts[firsts[~broken]], list(map(column, places)), rejects, 0)


def _as_typed(items: pa.Array, quoted: str | None) -> pa.Array:
    """Without the spaces beside tabs, and a spreadsheet's quotes."""
    items = pc.ascii_trim(items, " ")
    if not quoted or not (is_quoted := pc.starts_with(items, '"')).true_count:
        return items
    found = items.filter(is_quoted)
    inside = pc.replace_substring(pc.utf8_slice_codeunits(found, 1, -1), '""', '"')
    return pc.replace_with_mask(items, is_quoted, pc.if_else(pc.match_substring_regex(found, quoted), inside, found))
