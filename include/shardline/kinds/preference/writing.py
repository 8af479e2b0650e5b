"""Comparisons as the texts to tokenize, and as what a trainer must be given to arrive at those texts itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from shardline.cleaning.joining import concatenated, joined
from shardline.formats.json_text import json_column
from shardline.jit import Array
from shardline.kinds.base import REASON
from shardline.kinds.chat.columns import Chats
from shardline.kinds.chat.messages import Message
from shardline.kinds.chat.rendering import without_edges
from shardline.kinds.chat.writing import ChatWriter
from shardline.kinds.preference.reading import Comparison, stored_comparisons
from shardline.kinds.preference.sequences import TextFrame
from shardline.reasons import Reason
from shardline.tokenization.encoder import with_rows

NEEDS_OPENING = "needs opening"


class _Written(NamedTuple):
    texts: Sequence[str]
    """The prompt, and then the prompt with each answer."""
    untokenized: Sequence[Any]
    """The prompt, each answer and the tools."""
    needs_opening: bool = False


def written(prompts: pa.Array, answers: list[pa.Array], tools: pa.Array, writer: ChatWriter) -> pa.Table:
    """From columns of JSON: columns of the `texts`, of the `untokenized` as JSON, NEEDS_OPENING and REASON."""
    suspects, frame = writer.suspects([prompts, *answers, tools]), TextFrame(writer.context)
    texts = _outlined(prompts, answers, ~suspects & np.asarray(tools.is_null()), writer)
    table = _table_of([*texts, prompts, *answers, tools], [False] * len(prompts), pa.nulls(len(prompts), pa.string()))
    others = np.flatnonzero(np.logical_or.reduce([np.asarray(each.is_null()) for each in texts]))

    outcomes = list[_Written | Reason]()
    comparisons = filter(None, stored_comparisons(prompts.take(others), [each.take(others) for each in answers]))
    for each, cell, is_suspect in zip(comparisons, tools.take(others).to_pylist(), suspects[others], strict=True):
        given = cell and orjson.loads(cell)
        if is_suspect and writer.is_forbidden(_bare(each, given, frame, writer), given):
            outcomes.append(Reason.SPECIAL_TOKEN)
        else:
            outcomes.append(_rendered(each, given, writer) if each.is_chat else _as_text(each, frame))
    unfit = _Written([""] * len(texts), [None] * (len(texts) + 1))
    rows = [unfit if isinstance(each, Reason) else each for each in outcomes]
    columns = [pa.array([each.texts[at] for each in rows], pa.large_string()) for at in range(len(texts))]
    columns += [json_column(each.untokenized[at] for each in rows) for at in range(len(texts) + 1)]
    reasons = pa.array([each if isinstance(each, Reason) else None for each in outcomes], pa.string())
    return with_rows(table, others, _table_of(columns, [each.needs_opening for each in rows], reasons))


def _table_of(columns: list[pa.Array], needs_opening: list[bool], reasons: pa.Array) -> pa.Table:
    numbered = {str(number): column for number, column in enumerate(columns)}
    return pa.table(numbered | {NEEDS_OPENING: pa.array(needs_opening, pa.bool_()), REASON: reasons})


def _outlined(prompts: pa.Array, answers: list[pa.Array], wanted: Array, writer: ChatWriter) -> list[pa.Array]:
    """The `texts` of the plain chats that the template takes as they are stored, and null for the other rows."""
    asked = Chats.of(prompts)
    wanted = wanted & asked.is_plain
    if not (wanted.any() and writer.renderer().takes_texts):
        return [pa.nulls(len(prompts), pa.large_string())] * (1 + len(answers))
    unclosed = pc.utf8_rtrim(prompts, "]")
    whole = (Chats.of(joined(unclosed, ",", pc.utf8_ltrim(answer, "["))) for answer in answers)
    parts = writer.outlined(asked, wanted, prompting=True), *(writer.outlined(each, wanted) for each in whole)
    return list(map(concatenated, parts))


def _bare(comparison: Comparison, tools: Any, frame: TextFrame, writer: ChatWriter) -> list[Any]:
    """All that it says, less the start and stop tokens on its edges, which it would get anyway."""
    if comparison.is_chat:
        for answer in comparison.answers:
            writer.strip_frame_tokens(comparison.prompt + answer, tools)
        return comparison.messages
    prompt, *answers = (message["content"] for message in comparison.messages)
    return [prompt.removeprefix(frame.start), *(answer.removesuffix(frame.end) for answer in answers)]


def _rendered(comparison: Comparison, tools: Any, writer: ChatWriter) -> _Written | Reason:
    renderer = writer.renderer(tools)
    prompt = [_unmarked(message) if len(message) > 2 else message for message in comparison.prompt]
    texts, answers = [], []
    for answer in comparison.answers:
        if isinstance(parts := renderer.parts(prompt + answer, tools), Reason):
            return parts
        texts.append("".join(parts))
        adapted, adapted_tools = renderer.adapted(prompt + answer, tools)
        answers.append(adapted[-len(answer) :])
    try:
        asking = renderer.text(prompt, tools, prompting=True)
    except Exception:  # templates raise on purpose
        return Reason.TEMPLATE_ERROR
    return _Written([asking, *texts], [adapted[: -len(answers[-1])], *answers, adapted_tools])


def _as_text(comparison: Comparison, frame: TextFrame) -> _Written:
    prompt, end = comparison.prompt[0]["content"], frame.end
    answers = [answer[0]["content"].removesuffix(end) + end for answer in comparison.answers]
    has_start = bool(frame.start) and prompt.startswith(frame.start)
    return _Written([prompt, *(prompt + answer for answer in answers)], [prompt, *answers, None], not has_start)


def _unmarked(message: Message) -> Message:
    """A turn of the prompt, none of which is trained, without its own marks of that."""
    return {key: value for key, value in without_edges(message).items() if key not in ("weight", "partly_trained")}
