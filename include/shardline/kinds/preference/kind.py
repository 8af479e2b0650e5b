"""Pairs, or single answers with a verdict, as ids and in the form that TRL's trainers tokenize for themselves."""

from collections.abc import Sequence
from itertools import islice, repeat
from typing import Any, override

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import TokenizerFacts
from shardline.catalog.origins import FILE
from shardline.cleaning.joining import joined
from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import LABEL, Sieve
from shardline.formats import Column, ColumnType
from shardline.formats.json_text import json_column
from shardline.kinds.base import REASON, EncodeContext
from shardline.kinds.chat.columns import Chats
from shardline.kinds.chat.dialogue import CHAT_FRAMING, Dialogue
from shardline.kinds.preference.plain_texts import without_echoes
from shardline.kinds.preference.reading import (
    VERDICTS,
    Comparison,
    Setting,
    fault_of,
    read_comparison,
    stored_comparisons,
)
from shardline.kinds.preference.sequences import TextFrame, shared_lengths
from shardline.kinds.preference.writing import NEEDS_OPENING, written
from shardline.labels.classes import join_labels
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.spec.tasks.preference import PROMPT_LENGTH, VERDICT, Preference
from shardline.storage.arrow_files import whole
from shardline.tokenization.reference import Framing

_PROMPT, _ALL_TEXT = "__prompt__", "__text__"
_ANSWERS = ["__answer__", "__other_answer__"]
_TURNS = ["__question__", "__second_turn__", "__other_turns__", "__system__"]
_FALSE, _TRUE = join_labels(["false"]), join_labels(["true"])
_UNPAIRED = "For rows with one answer that is wanted or not, set task.completion and task.label to their columns. "


class PreferenceKind(Dialogue):
    """A pair's answers are stored in sorted order, and LABEL says whether the first is the better.

    So a pair and its reverse are one text with two labels, and `clean.on_conflict` decides between them.
    """

    rows_at_once = 5_000

    def __init__(self, spec: Spec, task: Preference) -> None:
        super().__init__(spec, task)
        self._task, self._answers = task, list(task.answers.values())
        named_prompt = task.prompt != "prompt"  # then its absence is a mistake
        advice = "" if task.label_column else _UNPAIRED
        self.task_columns = [
            *(Column(name, ColumnType.ANYTHING, advice=advice) for name in self._answers),
            Column(task.prompt, ColumnType.MESSAGES, required=named_prompt, implied=not named_prompt),
            *([Column(task.label_column, ColumnType.LABEL)] if task.label_column else []),
        ]
        self._setting, self._tools = self._add_side_columns(*Setting._fields), self._add_side_columns("tools")
        self._sides = _ANSWERS[: len(self._answers)]
        self.dedupe_columns = [_PROMPT, *self._sides, *self._tools]
        self.split_columns, self.later_split_columns = _TURNS[:1], _TURNS[1:]
        self.answer_columns, self.text_columns = self._sides, [_ALL_TEXT]
        self.spent_columns = [task.prompt, *self._answers, *self._setting, *_TURNS]

    @override
    def parse(self, sieve: Sieve) -> None:
        self._store(sieve, self._read(sieve))

    @override
    def clean(self, sieve: Sieve, rules: Rules) -> None:
        if rules.changes_text:
            rules.map(sieve)
            counted, comparisons = sieve.unknown_keys.copy(), self._read(sieve)
            sieve.unknown_keys = counted
            self._rewrite(sieve, rules, comparisons)
            self._store(sieve, comparisons)
            rules.redact(sieve)
            if self.spec.clean.redact:  # which may change the answers' order, or make them equal
                prompts, labels, *sides = map(sieve.column, (_PROMPT, LABEL, *self._sides))
                self._store_answers(sieve, stored_comparisons(prompts, _better_first(sides, labels)))
        rules.judge(sieve, [_ALL_TEXT], documents=self._documents(sieve) if self.spec.clean.quality else ())
        if self._task.label_column:
            self.read_labels(sieve)
        sieve.source_columns += [_PROMPT, *self._sides, *_TURNS]  # only now, to keep them from the map hooks

    def _documents(self, sieve: Sieve) -> list[pa.Array]:
        """The prompt with each answer by itself, since two answers are often much alike."""
        prompt, *sides = (Chats.of(sieve.column(name)).text() for name in (_PROMPT, *self._sides))
        return [joined(prompt, "\n", side) for side in sides]

    @override
    def read_labels(self, sieve: Sieve) -> None:
        cells = sieve.frame[str(self._task.label_column)].fillna("").str.strip().str.lower()
        sieve.set_aside(cells == "", Reason.MISSING_LABEL)
        sieve.set_aside(~cells.isin(VERDICTS), Reason.NO_VERDICT)
        sieve.frame[LABEL] = _labels(cells.map(VERDICTS) == "true")

    def _read(self, sieve: Sieve) -> list[Comparison | None]:
        sieve.set_aside(sieve.frame[self._answers].isna().any(axis="columns"), Reason.MISSING_TEXT)
        as_chat = np.full(len(sieve.frame), self._task.chat_template is not None)
        for name in self._tools:
            self._read_tools(sieve, name)
            as_chat |= sieve.frame[name].notna().to_numpy()
        prompts, *sides = (sieve.column(name).to_pylist() for name in (self._task.prompt, *self._answers))
        answers = without_echoes(prompts, list(zip(*sides, strict=True)), sieve.records[FILE].combine_chunks())
        cells = (sieve.column(name).to_pylist() if name in self._setting else repeat(None) for name in Setting._fields)
        rows = zip(prompts, answers, map(Setting, *cells, strict=False), as_chat.tolist(), strict=False)
        outcomes = [
            read_comparison(*row, sieve.unknown_keys) if stands else None
            for row, stands in zip(rows, sieve.standing.tolist(), strict=True)
        ]
        sieve.set_aside_each([each if isinstance(each, Reason) else None for each in outcomes])
        return [None if isinstance(each, Reason) else each for each in outcomes]

    def _rewrite(self, sieve: Sieve, rules: Rules, comparisons: list[Comparison | None]) -> None:
        """Plain texts keep the space around them, which is all that parts a prompt from its answer."""
        found = list(filter(None, comparisons))
        plain = [(message, message["content"]) for each in found if not each.is_chat for message in each.messages]
        self._rewrite_messages(sieve, rules, [each.messages for each in found])
        for message, text in plain:
            message["content"] = text[: len(text) - len(text.lstrip())] + message["content"].strip()
            message["content"] += text[len(text.rstrip()) :]
        # `turns` are pieces of the prompt, and must show what it now says.
        turns = pa.array([turn for each in found for turn in each.turns], pa.large_string())
        counted, rewritten = sieve.rewritten.copy(), iter(rules.rewritten(sieve, turns).to_pylist())
        sieve.rewritten = counted
        comparisons[:] = [
            each and each._replace(turns=tuple(islice(rewritten, len(each.turns)))) for each in comparisons
        ]

    def _store(self, sieve: Sieve, comparisons: list[Comparison | None]) -> None:
        self._store_answers(sieve, comparisons)
        sieve.replace(_PROMPT, json_column(each and each.prompt for each in comparisons))
        prompts = Chats.of(sieve.column(_PROMPT))
        turns = prompts.prompts()
        if plain := [each.turns for each in comparisons if each and each.turns]:
            is_plain = pa.array([bool(each and each.turns) for each in comparisons])
            own = (pa.array(each, pa.large_string()) for each in zip(*plain, strict=True))
            turns = [pc.replace_with_mask(column, is_plain, each) for column, each in zip(turns, own, strict=True)]
        sides = _better_first(list(map(sieve.column, self._sides)), sieve.column(LABEL))
        texts = joined(prompts.text(), *(piece for side in sides for piece in ("\n", Chats.of(side).text())))
        for name, column in zip([*_TURNS, _ALL_TEXT], [*turns, texts], strict=True):
            sieve.replace(name, column)

    def _store_answers(self, sieve: Sieve, comparisons: Sequence[Comparison | None]) -> None:
        sieve.set_aside_each([each and fault_of(each) for each in comparisons])
        sides = [json_column(each and each.answers[at] for each in comparisons) for at in range(len(self._sides))]
        sieve.frame[LABEL] = _labels(pc.less_equal(sides[0], sides[-1]).fill_null(True))
        for name, side in zip(self._sides, _better_first(sides, sieve.column(LABEL)), strict=True):
            sieve.replace(name, side)

    @override
    def framing(self, tokenizer: TokenizerFacts, max_length: int) -> Framing:
        return CHAT_FRAMING

    @override
    def encode(self, rows: pa.Table, context: EncodeContext) -> pa.Table:
        labels, sides = rows[LABEL].cast(pa.large_string()).combine_chunks(), len(self._sides)
        answers = _better_first([whole(rows[name]) for name in self._sides], labels)
        table = written(whole(rows[_PROMPT]), answers, self._tools_of(rows), self._writer(context))

        frame, opening = TextFrame(context), table[NEEDS_OPENING].to_numpy()
        prompts, *sequences = (
            frame.opened(context.encoder.encode(pa.table({"text": each}))["input_ids"].combine_chunks(), opening)
            for each in table.columns[: 1 + sides]
        )
        reasons, lengths = table[REASON], np.array([pc.list_value_length(each).to_numpy() for each in sequences])
        if sides == 2:  # the template or the tokenizer may leave out all that tells them apart
            reasons = _or_else(reasons, shared_lengths(*sequences) == lengths.max(axis=0), Reason.IDENTICAL_ANSWERS)
        reasons = _or_else(reasons, lengths.max(axis=0) > context.max_length, Reason.OVER_MAX_LENGTH)

        schema = self._task.shard_schema(pad_id=0, token_types=False)
        columns = {column.name: ids for column, ids in zip(schema.sequences, sequences, strict=True)}
        columns |= {VERDICT.name: pc.equal(labels, _TRUE)} if self._task.label_column else {}
        columns[PROMPT_LENGTH.name] = np.min([shared_lengths(prompts, each) for each in sequences], axis=0)
        options = pa.repeat(json_column([{"chat_template": self._task.own_template}])[0], len(rows))
        untokenized = *table.columns[1 + sides : -2], options
        for column, cells in zip(schema.columns_of("untokenized"), untokenized, strict=False):
            columns[column.name] = cells.cast(pa.string())
        return pa.table(columns | {REASON: reasons})


def _better_first(sides: list[pa.Array], labels: pa.Array) -> list[pa.Array]:
    """Swap the answers of the pairs whose label is false."""
    in_order = pc.equal(labels, _TRUE)
    return [pc.if_else(in_order, one, other) for one, other in zip(sides, reversed(sides), strict=True)]


def _labels(truths: Any) -> Any:
    return pd.array([_FALSE, _TRUE], dtype="str").take(np.array(truths, np.int64))


def _or_else(reasons: pa.Array, rows: Any, reason: Reason) -> pa.Array:
    return pc.coalesce(reasons, pc.if_else(rows, reason, None))
