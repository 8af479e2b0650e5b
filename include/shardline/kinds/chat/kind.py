"""Conversations, as `messages`, ShareGPT's `conversations`, or TRL's `prompt` and `completion`."""

from collections import Counter
from typing import override

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import TokenizerFacts
from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import Sieve
from shardline.formats import Column, ColumnType
from shardline.formats.json_text import json_column
from shardline.kinds.base import EncodeContext
from shardline.kinds.chat.columns import ASSISTANT, Chats
from shardline.kinds.chat.conversations import read_conversation
from shardline.kinds.chat.dialogue import CHAT_FRAMING, Dialogue
from shardline.kinds.chat.encoding import encode_chats
from shardline.kinds.chat.training_marks import ROW_MARKS
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.spec.tasks.generative import Chat
from shardline.storage.arrow_files import whole
from shardline.tokenization.reference import Framing

_PROMPTS = ["__question__", "__second_turn__", "__other_turns__", "__system__"]
_ANSWERS, _ALL_TEXT = "__answers__", "__text__"


class ChatKind(Dialogue):
    rows_at_once = 10_000

    def __init__(self, spec: Spec, task: Chat) -> None:
        super().__init__(spec, task)
        self._task, self._messages, self._tools = task, task.prompt_columns[0], [task.tools]
        named = [Column(name, ColumnType.ANYTHING, required=task.messages is not None) for name in task.prompt_columns]
        self.task_columns = named
        self._add_side_columns(task.tools, task.system)
        self._functions = self._add_side_columns("functions")
        self._exchange = [] if task.messages else self._add_side_columns("prompt", "completion")
        self._marks = self._add_side_columns(*ROW_MARKS)
        self.dedupe_columns, self.split_columns, self.later_split_columns = (
            [self._messages, task.tools],
            _PROMPTS[:1],
            _PROMPTS[1:],
        )
        self.answer_columns, self.text_columns = [_ANSWERS], [_ALL_TEXT]

    @override
    def parse(self, sieve: Sieve) -> None:
        frame = sieve.frame
        for other in self._task.prompt_columns[1:]:
            frame[self._messages] = frame[self._messages].fillna(frame[other])
            if other not in self.spec.output.keep:
                frame[other] = pd.array([None] * len(frame), dtype="str")
        for other in self._functions:
            frame[self._task.tools] = frame[self._task.tools].fillna(frame[other])
        self._set_aside_unwanted(sieve, self._marks)
        self._store(sieve, *self._read(sieve, self._task.system, *self._exchange, unknown_keys=sieve.unknown_keys))

    def _read(self, sieve: Sieve, *beside: str, unknown_keys: Counter[str] | None = None) -> tuple[pa.Array, Chats]:
        """The chats in Shardline's own form, as JSON and as columns. Those that are set aside here are null."""
        chats = Chats.of(sieve.column(self._messages)).trimmed()
        cells, unusual = chats.as_json(), ~chats.are_sound | sieve.frame[list(beside[:1])].notna().any(axis=1).values
        if unusual.any():
            rows = zip(
                *(sieve.column(name).filter(unusual).to_pylist() for name in (self._messages, *beside)), strict=True
            )
            outcomes = [read_conversation(*row, unknown_keys=unknown_keys) for row in rows]
            reasons = np.full(len(unusual), None)
            reasons[unusual] = [each if isinstance(each, Reason) else None for each in outcomes]
            sieve.set_aside_each(reasons.tolist())
            read = json_column(None if isinstance(each, Reason) else each for each in outcomes)
            chats = Chats.of(cells := pc.replace_with_mask(cells, pa.array(unusual), read))
        self._read_tools(sieve, self._task.tools)
        return cells, chats

    def _store(self, sieve: Sieve, cells: pa.Array, chats: Chats) -> None:
        sieve.replace(self._messages, pc.coalesce(cells, sieve.column(self._messages)) if cells.null_count else cells)
        texts = _texts_of(chats, with_answers=self.spec.clean.dedupe == "near")
        for name, column in (texts | {_ALL_TEXT: chats.text()}).items():
            sieve.replace(name, column)

    @override
    def texts_of(self, rows: pa.Table) -> pa.Table:
        return pa.table(_texts_of(Chats.of(rows[self._messages]), with_answers=True))

    @override
    def clean(self, sieve: Sieve, rules: Rules) -> None:
        if rules.changes_text:
            rules.map(sieve)
            chats = [cell and orjson.loads(cell) for cell in self._read(sieve)[0].to_pylist()]
            self._rewrite_messages(sieve, rules, list(filter(None, chats)))
            self._store(sieve, cells := json_column(chats), Chats.of(cells))
            self._read(sieve)  # a rule may have emptied an answer
            rules.redact(sieve)
        rules.judge(sieve, [_ALL_TEXT])

    @override
    def framing(self, tokenizer: TokenizerFacts, max_length: int) -> Framing:
        return CHAT_FRAMING

    @override
    def encode(self, rows: pa.Table, context: EncodeContext) -> pa.Table:
        cells, cut = whole(rows[self._messages]), self._task.too_long == "cut"
        return encode_chats(cells, self._tools_of(rows), self._writer(context), cut)


def _texts_of(chats: Chats, with_answers: bool) -> dict[str, pa.Array]:
    texts = dict(zip(_PROMPTS, chats.prompts(), strict=True))
    return texts | {_ANSWERS: chats.text(chats.roles == ASSISTANT)} if with_answers else texts
