"""Ids and labels of chats, and of other examples that are trained on in parts."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from shardline.kinds.base import REASON, EncodeContext
from shardline.kinds.chat.columns import Chats
from shardline.kinds.chat.conversations import without_last_answer
from shardline.kinds.chat.messages import Message
from shardline.kinds.chat.writing import PARTS, ChatWriter
from shardline.kinds.masking import trained_counts
from shardline.reasons import Reason
from shardline.storage.arrow_files import whole
from shardline.tokenization.encoder import LONG_ROW_BYTES, with_rows

_FEW_ANSWERS = 8
"""Dropping these one at a time, for all chats together, is quicker than a search in each."""


def encode_parts(
    parts: pa.ListArray, train_on: str, context: EncodeContext, reasons: pa.Array | None = None
) -> pa.Table:
    """`reasons` says why an example could not be written."""
    # Labelling a huge example would take gigabytes, only for it to be set aside.
    sizes = np.append(0, np.cumsum(pc.binary_length(parts.values).fill_null(0).to_numpy()))
    huge = np.diff(sizes[parts.offsets.to_numpy()]) > LONG_ROW_BYTES
    huge[huge] = [_overflows("".join(filter(None, each.as_py())), context) for each in parts.filter(huge)]
    if huge.any():
        parts = pc.if_else(huge, pa.scalar([""], parts.type), parts)
    table = context.masker.encode(parts, context.encoder)
    if train_on == "all":
        table = table.set_column(1, "labels", table["input_ids"])
    too_long = huge | (pc.list_value_length(table["input_ids"]).to_numpy() > context.max_length)
    untrained = trained_counts(whole(table["labels"])) == 0
    found = pc.if_else(too_long, Reason.OVER_MAX_LENGTH, pc.if_else(untrained, Reason.NO_ANSWER, None))
    return table.append_column(REASON, found if reasons is None else pc.coalesce(reasons, found))


def encode_chats(cells: pa.Array, tools: pa.Array, writer: ChatWriter, cut: bool = False) -> pa.Table:
    """Chats and their tools are JSON. With `cut`, those that are too long lose turns from their end."""
    chats: dict[int, tuple[list[Message], Any]] = {}

    def load(rows: list[int]) -> None:
        taken = (each.take(pa.array(rows, pa.int64())).cast(pa.large_binary()).to_pylist() for each in (cells, tools))
        for row, messages, given in zip(rows, *taken, strict=True):
            chats[row] = orjson.loads(messages), given and orjson.loads(given)

    def encoded(written: pa.Table) -> pa.Table:
        parts, reasons = map(whole, written.columns)
        return encode_parts(parts, writer.task.train_on, writer.context, reasons)

    suspects = writer.suspects([cells, tools])
    parts = writer.outlined(Chats.of(cells), ~suspects & np.asarray(tools.is_null()))
    load(others := np.flatnonzero(parts.is_null()).tolist())
    outlined = pa.table({"parts": parts, REASON: pa.nulls(len(parts), pa.string())})
    rendered = _table_of([writer.parts(*chats[row], suspects[row]) for row in others])
    table = encoded(with_rows(outlined, np.array(others), rendered))
    while cut:
        over = np.flatnonzero(pc.equal(table[REASON], Reason.OVER_MAX_LENGTH).fill_null(False)).tolist()
        load([row for row in over if row not in chats])
        if not (over := [row for row in over if without_last_answer(chats[row][0])]):
            break
        for row in over:  # rendered again, since the turn that is now last may be written differently
            chats[row] = _shortened(*chats[row], writer), chats[row][1]
        table = with_rows(table, np.array(over), encoded(_table_of([writer.parts(*chats[row]) for row in over])))
    return table


def _table_of(outcomes: Sequence[list[str] | Reason]) -> pa.Table:
    parts = pa.array([[""] if isinstance(each, Reason) else each for each in outcomes], PARTS)
    reasons = pa.array([each if isinstance(each, Reason) else None for each in outcomes], pa.string())
    return pa.table({"parts": parts, REASON: reasons})


def _shortened(messages: list[Message], tools: Any, writer: ChatWriter) -> list[Message]:
    """The chat without its last answer, and without every turn that could not fit however short its answer."""
    messages = without_last_answer(messages)
    answers = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
    renderer = writer.renderer(tools)

    # Without the answer, since templates keep the reasoning of only the last, and so a longer chat may be shorter.
    def cannot_fit(answer: int) -> bool:
        try:
            text = renderer.text([*messages[:answer], {"role": "assistant", "content": ""}], tools)
        except Exception:  # the real answer may have what the template needs
            return False
        return _overflows(text, writer.context)

    if len(answers) <= _FEW_ANSWERS or not cannot_fit(answers[-1]):
        return messages
    return messages[: answers[max(bisect_left(answers, True, key=cannot_fit) - 1, 0)] + 1]


def _overflows(text: str, context: EncodeContext) -> bool:
    return len(context.encoder.reference.leading_ids(text, context.max_length + 1)) > context.max_length
