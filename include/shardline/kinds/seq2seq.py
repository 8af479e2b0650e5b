"""A text for an encoder, and the text that its decoder is to generate."""

from collections.abc import Sequence
from typing import override

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import TokenizerFacts
from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import Sieve
from shardline.formats import Column
from shardline.jit import Array
from shardline.kinds.base import EncodeContext, Kind
from shardline.kinds.texts import texts_for
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.spec.tasks.seq2seq import Seq2Seq
from shardline.tokenization.edges import Edges
from shardline.tokenization.reference import Frame, Framing, Reference


class Seq2SeqKind(Kind):
    def __init__(self, spec: Spec, task: Seq2Seq) -> None:
        super().__init__(spec)
        self._task = task
        self._inputs = inputs = texts_for(task)
        self.task_columns = [*inputs.task_columns, Column(task.output)]
        self.split_columns, self.answer_columns = inputs.split_columns, [task.output]
        self.dedupe_columns = [*inputs.encoded, task.output]
        self.text_columns = [*inputs.text_columns, task.output]

    @override
    def parse(self, sieve: Sieve) -> None:
        self._inputs.parse(sieve)
        sieve.set_aside(sieve.frame[self._task.output].isna(), Reason.MISSING_TEXT)

    @override
    def clean(self, sieve: Sieve, rules: Rules) -> None:
        self._inputs.rewrite(sieve, rules, also=self.answer_columns, keep_indentation=True)
        rules.judge(sieve, self.dedupe_columns)

    @override
    def texts_of(self, rows: pa.Table) -> pa.Table:
        output = self._task.output
        return self._inputs.texts_of(rows.drop_columns(output)).append_column(output, rows[output])

    @override
    def framing(self, tokenizer: TokenizerFacts, max_length: int) -> Framing:
        """One encoder serves both sides, so it keeps as much of a text as either needs."""
        assert tokenizer.target_frame
        output_text = (self._task.max_output_length or max_length) - sum(map(len, tokenizer.target_frame))
        return Framing(
            max_length=max(max_length, output_text + tokenizer.specials["single"]),
            parse_special_tokens=self._parsed_tokens,
            parse_pieces=True,
            truncation_side=tokenizer.truncation_side,
        )

    @override
    def encode(self, rows: pa.Table, context: EncodeContext) -> pa.Table:
        assert context.tokenizer.target_frame
        reference = context.encoder.reference
        edges, (input_name, output_name) = Edges.of(reference), self.dedupe_columns

        def side(name: str, frame: Frame, limit: int) -> pa.ChunkedArray:
            ids = context.encoder.encode(pa.table({"text": edges.strip(rows[name]).texts}))["input_ids"]
            if (frame, limit) == (own_frame, reference.framing.max_length):
                return ids
            return pa.chunked_array([_reframed(chunk, reference, frame, limit) for chunk in ids.chunks], ids.type)

        own_frame, output_length = reference.frame_ids, self._task.max_output_length or context.max_length
        table = pa.table(
            {
                "input_ids": side(input_name, own_frame, context.max_length),
                "labels": side(output_name, context.tokenizer.target_frame, output_length),
            }
        )
        if (unknown_id := context.tokenizer.unknown_id) is not None:
            for column, name in zip(table.column_names, self.dedupe_columns, strict=True):
                context.encoder.unknown_runs.measure(column, rows[name], table[column], unknown_id)
        return table


def _reframed(rows: pa.ListArray, reference: Reference, frame: Frame, limit: int) -> pa.ListArray:
    """The reference's rows as they would be with other special tokens around them, and another `max_length`."""
    (before, after), specials = reference.frame, sum(map(len, frame))
    texts = pc.list_value_length(rows).to_numpy().astype(np.int64) - before - after
    kept = np.minimum(texts, limit - specials)
    skipped = before + (texts - kept) * (reference.framing.truncation_side == "left")
    source = _within(skipped, kept, texts + before + after - skipped - kept)
    offsets = np.cumulative_sum(kept + specials, include_initial=True)
    ids = np.empty(offsets[-1], np.int32)
    ids[_within(len(frame[0]), kept, len(frame[1]))] = rows.flatten().to_numpy()[source]
    _place(ids, offsets[:-1], frame[0])
    _place(ids, offsets[1:] - len(frame[1]), frame[1])
    return pa.ListArray.from_arrays(offsets.astype(np.int32), ids)


def _within(before: Array | int, inside: Array, after: Array | int) -> Array:
    """A mask over rows that lie end to end, true for the middle part of each."""
    runs = np.column_stack(np.broadcast_arrays(before, inside, after))
    return np.tile([False, True, False], len(inside)).repeat(runs.ravel())


def _place(ids: Array, starts: Array, tokens: Sequence[int]) -> None:
    for offset, token in enumerate(tokens):
        ids[starts + offset] = token
