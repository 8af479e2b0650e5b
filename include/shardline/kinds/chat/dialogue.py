"""What instruction, chat and preference share in reading and cleaning their rows."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial

import orjson
import pandas as pd
import pyarrow as pa

from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import Sieve
from shardline.cleaning.trimming import trimmed
from shardline.formats import Column, ColumnType
from shardline.kinds.base import Kind
from shardline.kinds.chat.literals import parse_literal
from shardline.kinds.chat.messages import REASONING_KEYS, Message
from shardline.kinds.chat.training_marks import ROW_MARKS
from shardline.kinds.chat.writing import ChatWriter
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.spec.tasks.generative import Chat, Instruction
from shardline.spec.tasks.preference import Preference
from shardline.tokenization.reference import Framing

CHAT_FRAMING = Framing(add_special_tokens=False, parse_special_tokens=True)
"""A chat template writes the special tokens itself. Adding them too would double the BOS."""


class Dialogue(Kind):
    _tools: list[str]
    """The column of tools, if any is read."""

    def __init__(self, spec: Spec, task: Chat | Instruction | Preference) -> None:
        super().__init__(spec)
        self._writer = lru_cache(1)(partial(ChatWriter, task, spec.tokenizer.parse_special_tokens))

    def _add_side_columns(self, *names: str) -> list[str]:
        """Read these too where files have them, unless the task uses them for something else. Returns those read."""
        taken = {column.name for column in self.task_columns}
        added = [name for name in names if name not in taken]
        self.task_columns += [Column(name, ColumnType.ANYTHING, required=False, implied=True) for name in added]
        return added

    def _set_aside_unwanted(self, sieve: Sieve, marks: Sequence[str]) -> None:
        for name in marks:
            if (cells := sieve.frame[name]).notna().any():
                cells = cells.str.strip().str.lower()
                sieve.set_aside(cells.isin(ROW_MARKS[name]), Reason.DO_NOT_TRAIN)
                if unclear := int(cells[sieve.standing].isin(["0", "0.0"]).sum()):
                    sieve.unknown_keys[name] += unclear

    def _read_tools(self, sieve: Sieve, name: str) -> None:
        if sieve.frame[name].notna().any():
            cells = sieve.column(name).to_pylist()
            read = list(map(cache(_tool_list), cells))
            sieve.set_aside([each is None for each in read], Reason.BAD_MESSAGES)
            sieve.frame[name] = pd.array(
                [cell if each is None else each or None for cell, each in zip(cells, read, strict=True)], "str"
            )

    def _rewrite_messages(self, sieve: Sieve, rules: Rules, chats: Sequence[list[Message]]) -> None:
        messages = (message for chat in chats for message in chat)
        fields = [(each, key) for each in messages for key in ("content", *REASONING_KEYS) if each.get(key)]
        texts = rules.rewritten(sieve, pa.array([message[key] for message, key in fields], pa.large_string()))
        for (message, key), text in zip(fields, texts.to_pylist(), strict=True):
            message[key] = trimmed(text)

    def _tools_of(self, rows: pa.Table) -> pa.Array:
        return rows[self._tools[0]].combine_chunks() if self._tools else pa.nulls(len(rows), pa.large_string())


def _tool_list(cell: str | None) -> str | None:
    """A cell's list of tools, as JSON. Empty if there are no tools, and None if the cell is no list."""
    try:
        tools = parse_literal(cell) if cell and cell.strip() else []
    except ValueError:
        return None
    return (orjson.dumps(tools).decode() if tools else "") if isinstance(tools, list) else None
