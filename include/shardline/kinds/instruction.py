"""An instruction, an optional input, and the output to learn."""

import re
from typing import override

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import TokenizerFacts
from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import Sieve
from shardline.errors import SpecError
from shardline.formats import Column
from shardline.kinds.base import Tools
from shardline.kinds.dialogue import CHAT_FRAMING, Dialogue
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.spec.tasks import Instruction
from shardline.tokenization.reference import Framing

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
        self.task_columns = [Column(task.instruction), Column(task.input, required=named_input), Column(task.output)]
        self.prompt, self.answer = [task.instruction, task.input], [task.output]
        self.identity = self.prose = [*self.prompt, task.output]
        own = task.template and (task.template, task.template_without_input or task.template)
        self._with_input, self._without_input = own or _PROMPTS[task.prompt]

    @override
    def parse(self, sieve: Sieve) -> None:
        sieve.set_aside(
            sieve.frame[[self._task.instruction, self._task.output]].isna().any(axis="columns"), Reason.MISSING_TEXT
        )
        sieve.frame[self._task.input] = sieve.frame[self._task.input].fillna("")

    @override
    def clean(self, sieve: Sieve, rules: Rules) -> None:
        rules.rewrite(sieve, self.identity)
        sieve.frame[self._task.input] = inputs = sieve.frame[self._task.input].fillna("")
        rules.judge(sieve, [self._task.instruction, self._task.output], also=[self._task.input])
        if "{input}" not in self._with_input and (inputs[sieve.standing] != "").any():
            raise SpecError(
                f"task.template has no {{input}}, so the column {self._task.input!r} would be lost. Add it."
            )

    @override
    def framing(self, tokenizer: TokenizerFacts, max_length: int) -> Framing:
        return CHAT_FRAMING if self._task.prompt == "chat" else self._closed_framing(tokenizer)

    @override
    def encode(self, rows: pa.Table, tools: Tools) -> pa.Table:
        has_input = pc.not_equal(rows[self._task.input], "")
        prompts = pc.if_else(has_input, self._filled(self._with_input, rows), self._filled(self._without_input, rows))
        outputs = rows[self._task.output]
        if self._task.prompt == "chat":
            system = [{"role": "system", "content": self._task.system}] if self._task.system else []
            chats = [
                ([*system, {"role": "user", "content": prompt}, {"role": "assistant", "content": output}], None)
                for prompt, output in zip(prompts.to_pylist(), outputs.to_pylist(), strict=True)
            ]
            return self._encode_chats(chats, [prompts, outputs], tools)
        in_turn = pa.concat_arrays([*prompts.chunks, *outputs.chunks]).take(
            np.arange(2 * len(rows)).reshape(2, -1).T.ravel()
        )
        parts = pa.ListArray.from_arrays(np.arange(0, 2 * len(rows) + 1, 2, dtype=np.int32), in_turn)
        return self._encode_parts(parts, [None] * len(rows), tools)

    def _filled(self, template: str, rows: pa.Table) -> pa.ChunkedArray:
        """Only the template is searched for placeholders, so braces in the data are data."""
        fields = {"{instruction}": rows[self._task.instruction], "{input}": rows[self._task.input]}
        pieces = [*re.split(r"(\{instruction\}|\{input\})", template), ""]
        return pc.binary_join_element_wise(*(fields.get(each, pa.scalar(each, pa.large_string())) for each in pieces))
