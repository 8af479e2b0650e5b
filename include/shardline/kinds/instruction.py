"""An instruction, an optional input, and the output to learn."""

import re
from collections import Counter
from typing import override

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import TokenizerFacts
from shardline.catalog.origins import FILE, LINE
from shardline.cleaning.joining import joined
from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import Sieve
from shardline.cleaning.trimming import trimmed_column
from shardline.errors import InputError, SpecError
from shardline.formats import Column, ColumnType
from shardline.formats.json_text import json_column
from shardline.kinds.base import EncodeContext
from shardline.kinds.chat.columns import Chats
from shardline.kinds.chat.conversations import STARTS_LIKE_TURNS, judged, read_exchange, read_history, with_system
from shardline.kinds.chat.dialogue import CHAT_FRAMING, Dialogue
from shardline.kinds.chat.encoding import encode_chats, encode_parts
from shardline.kinds.chat.messages import Message
from shardline.kinds.chat.training_marks import ROW_MARKS
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.spec.tasks.generative import Instruction
from shardline.storage.arrow_files import whole
from shardline.tokenization.reference import Framing

_TURNS, _QUESTION = "__turns__", "__question__"

# With input, and without. Models tuned on Stanford's Alpaca data expect these words exactly.
_REQUEST = "Write a response that appropriately completes the request.\n\n### Instruction:\n{instruction}\n\n"
_PROMPTS = {
    "alpaca": (
        "Below is an instruction that describes a task, paired with an input that provides further context. "
        f"{_REQUEST}### Input:\n{{input}}\n\n### Response:\n",
        f"Below is an instruction that describes a task. {_REQUEST}### Response:\n",
    ),
    "plain": ("{instruction}\n{input}\n", "{instruction}\n"),
    "chat": ("{instruction}\n\n{input}", "{instruction}"),
}


class InstructionKind(Dialogue):
    def __init__(self, spec: Spec, task: Instruction) -> None:
        super().__init__(spec, task)
        self._task = task
        named_input = task.input != "input"  # then its absence is a mistake
        turn_type = ColumnType.MESSAGES if task.prompt == "chat" else ColumnType.TEXT
        self.task_columns = [
            Column(task.instruction, turn_type),
            Column(task.input, required=named_input, implied=not named_input),
            Column(task.output, turn_type),
        ]
        self._system, self._history = self._add_side_columns("system"), self._add_side_columns("history")
        self._tools = self._add_side_columns("tools") if task.prompt == "chat" else []
        self._marks = self._add_side_columns(*ROW_MARKS)
        self.split_columns, self.answer_columns = [task.instruction, task.input], [task.output]
        self.text_columns = [task.instruction, task.input, task.output, *self._system]
        self.dedupe_columns = [*self.text_columns, _TURNS, *self._tools]
        if spec.source_name:  # as a chat has it, so that one question in both forms is one prompt
            self.split_columns = [_QUESTION]
        own = task.template and (task.template, task.template_without_input or task.template)
        self._with_input, self._without_input = own or _PROMPTS[task.prompt]

    @override
    def parse(self, sieve: Sieve) -> None:
        sieve.set_aside(
            sieve.frame[[self._task.instruction, self._task.output]].isna().any(axis="columns"), Reason.MISSING_TEXT
        )
        for name in (self._task.input, *self._system):
            sieve.frame[name] = sieve.frame[name].fillna("")
        self._set_aside_unwanted(sieve, self._marks)
        for name in self._tools:
            self._read_tools(sieve, name)
        sieve.add(_TURNS, json_column(self._read_turns(sieve)))
        self._add_question(sieve)

    def _add_question(self, sieve: Sieve) -> None:
        if _QUESTION in self.split_columns:
            sieve.replace(_QUESTION, _question(sieve.column(self._task.instruction), sieve.column(self._task.input)))

    @override
    def texts_of(self, rows: pa.Table) -> pa.Table:
        return rows.append_column(_QUESTION, _question(rows[self._task.instruction], rows[self._task.input]))

    @override
    def as_chats(self, rows: pa.Table) -> list[pa.ChunkedArray] | None:
        if _QUESTION not in self.split_columns:
            return None

        chats = Chats.of_turns(self._systems(rows), whole(rows[_QUESTION]), whole(rows[self._task.output])).as_json()
        return [joined(pa.chunked_array([chats]), rows[_TURNS].fill_null("")), pa.chunked_array([self._tools_of(rows)])]

    def _systems(self, rows: pa.Table) -> pa.Array:
        return whole(rows[self._system[0]]) if self._system else pa.nulls(len(rows), pa.large_string())

    def _read_turns(self, sieve: Sieve) -> list[list[Message] | None]:
        """The rows that are more than a question and an answer. Those two stay in their columns, and are null here."""
        frame, task = sieve.frame, self._task
        has_list = np.zeros(len(frame), bool)
        for name in [*self._history, task.instruction, task.output] if task.prompt == "chat" else self._history:
            has_list |= frame[name].str.match(STARTS_LIKE_TURNS).to_numpy(bool)
        for name in self._history:
            other = ~frame[name].fillna("").str.strip().isin(["", "[]"]) & ~frame[name].str.match(STARTS_LIKE_TURNS)
            sieve.unknown_keys += Counter({name: int(other.sum())})
        turns: list[list[Message] | None] = [None] * len(frame)
        if not len(rows := np.flatnonzero(has_list & sieve.standing)):
            return turns
        instructions, outputs, *histories = (
            sieve.column(name).to_pylist() for name in (task.instruction, task.output, *self._history)
        )
        reasons: list[Reason | None] = [None] * len(frame)
        for row in rows:
            try:
                cells = [each[row] for each in histories if re.match(STARTS_LIKE_TURNS, each[row] or "")]
                history = [message for cell in cells for message in read_history(cell, sieve.unknown_keys)]
                chat = judged(history + read_exchange(instructions[row], outputs[row], sieve.unknown_keys))
            except ValueError:
                chat = Reason.BAD_MESSAGES
            if isinstance(chat, Reason) or not (questions := [each for each in chat if each["role"] == "user"]):
                reasons[row] = chat if isinstance(chat, Reason) else Reason.BAD_MESSAGES
                continue
            if task.prompt != "chat":
                raise InputError(
                    f"{sieve.records[FILE][row]}, line {sieve.records[LINE][row]}: its history holds earlier turns, "
                    "which only a chat template can write. Set task.prompt to chat."
                )
            instructions[row], questions[-1]["content"] = questions[-1]["content"], None
            if chat[-1]["content"] and chat[-1]["role"] == "assistant":
                outputs[row], chat[-1]["content"] = chat[-1]["content"], None
            turns[row] = chat
        sieve.set_aside_each(reasons)
        for name, cells in ((task.instruction, instructions), (task.output, outputs)):
            sieve.replace(name, pa.array(cells, pa.large_string()))
        return turns

    @override
    def clean(self, sieve: Sieve, rules: Rules) -> None:
        if rules.changes_text and sieve.frame[_TURNS].notna().any():
            chats = [cell and orjson.loads(cell) for cell in sieve.column(_TURNS).to_pylist()]
            self._rewrite_messages(sieve, rules, list(filter(None, chats)))
            sieve.replace(_TURNS, json_column(chats))
        rules.rewrite(sieve, self.text_columns)
        for name in (self._task.input, *self._system):
            sieve.frame[name] = sieve.frame[name].fillna("")
        self._add_question(sieve)
        rules.judge(sieve, [self._task.instruction, self._task.output], also=[self._task.input])

    @override
    def framing(self, tokenizer: TokenizerFacts, max_length: int) -> Framing:
        return CHAT_FRAMING if self._task.prompt == "chat" else self._closed_framing(tokenizer)

    @override
    def encode(self, rows: pa.Table, context: EncodeContext) -> pa.Table:
        has_input = pc.not_equal(rows[self._task.input], "")
        if "{input}" not in self._with_input and pc.any(has_input).as_py():
            raise SpecError(
                f"task.template has no {{input}}, so the column {self._task.input!r} would be lost. Add it."
            )
        prompts = pc.if_else(has_input, self._filled(self._with_input, rows), self._filled(self._without_input, rows))
        outputs = rows[self._task.output]
        if self._task.prompt == "chat":
            return self._encode_as_chats(prompts, rows, context)
        # Trimming took the line end of a prompt that ends in a field, and indentation needs a line of its own.
        open_ended = (each.endswith(("{instruction}", "{input}")) for each in (self._with_input, self._without_input))
        needs_line = pc.and_(pc.if_else(has_input, *open_ended), pc.match_substring_regex(outputs, r"^[ \t]"))
        if pc.any(needs_line).as_py():
            prompts = pc.if_else(needs_line, joined(prompts, "\n"), prompts)
        for name in self._system:
            prompts = pc.if_else(pc.equal(rows[name], ""), prompts, joined(rows[name], "\n\n", prompts))
        in_turn = pa.concat_arrays([*prompts.chunks, *outputs.chunks]).take(
            np.arange(2 * len(rows)).reshape(2, -1).T.ravel()
        )
        parts = pa.ListArray.from_arrays(np.arange(0, 2 * len(rows) + 1, 2, dtype=np.int32), in_turn)
        return encode_parts(parts, self._task.train_on, context)

    def _encode_as_chats(self, prompts: pa.ChunkedArray, rows: pa.Table, context: EncodeContext) -> pa.Table:
        def longer(turns: str, system: str, prompt: str, output: str) -> list[Message]:
            messages = orjson.loads(turns)
            for message in messages:
                if message["content"] is None:
                    message["content"] = prompt if message["role"] == "user" else output
            return with_system(messages, system)

        own = self._systems(rows).fill_null("")
        system = trimmed_column(pc.if_else(pc.equal(own, ""), self._task.system or "", own))
        columns = system, whole(prompts), whole(rows[self._task.output])
        cells = Chats.of_turns(*columns).as_json()
        if (is_longer := rows[_TURNS].is_valid().combine_chunks()).true_count:
            values = (each.filter(is_longer).to_pylist() for each in (rows[_TURNS], *columns))
            cells = pc.replace_with_mask(cells, is_longer, json_column(map(longer, *values, strict=True)))
        return encode_chats(cells, self._tools_of(rows), self._writer(context))

    def _filled(self, template: str, rows: pa.Table) -> pa.ChunkedArray:
        """Each row's prompt. Only the template is searched for placeholders, so braces in the data are data."""
        fields = {"{instruction}": rows[self._task.instruction], "{input}": rows[self._task.input]}
        return joined(*(fields.get(each, each) for each in re.split(r"(\{instruction\}|\{input\})", template)))


def _question[Texts: (pa.Array, pa.ChunkedArray)](instructions: Texts, inputs: Texts) -> Texts:
    return pc.if_else(pc.equal(inputs.fill_null(""), ""), instructions, joined(instructions, "\n\n", inputs))
