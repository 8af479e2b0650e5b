"""What instruction and chat share: examples that are trained on in parts."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, override

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.errors import SpecError
from shardline.kinds.base import REASON, Kind, Tools
from shardline.kinds.chat_template import MARK, RESERVED, AnswersNotFound, ChatTemplate, Message
from shardline.kinds.conversations import tool_names, without_last_answer
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.spec.tasks import Chat, Instruction
from shardline.tokenization.encoder import LONG_ROW_BYTES, with_rows
from shardline.tokenization.masking import trained_counts
from shardline.tokenization.packing import pack_whole
from shardline.tokenization.reference import Framing

PARTS = pa.list_(pa.large_string())
CHAT_FRAMING = Framing(add_special_tokens=False, parse_special_tokens=True)
"""A chat template writes the special tokens itself. Adding them too would double the BOS."""
_MANY_MESSAGES = 64
_FEW_ANSWERS = 8
"""Dropping these one at a time, for all chats together, is quicker than a search in each."""


class Dialogue(Kind):
    def __init__(self, spec: Spec, task: Chat | Instruction) -> None:
        super().__init__(spec)
        self._options = task
        self._template = lru_cache(2)(self._compile)

    @override
    def arrange(self, examples: pa.Table, max_length: int) -> pa.Table:
        return pack_whole(examples, max_length, self.spec.split.seed) if self.spec.tokenizer.pack else examples

    def _encode_parts(self, parts: pa.ListArray, reasons: Sequence[Reason | None], tools: Tools) -> pa.Table:
        # Labelling a huge example would take gigabytes, only for it to be set aside.
        sizes = np.append(0, np.cumsum(pc.binary_length(parts.values).fill_null(0).to_numpy()))
        huge = np.diff(sizes[parts.offsets.to_numpy()]) > LONG_ROW_BYTES
        huge[huge] = [_overflows("".join(filter(None, each.as_py())), tools) for each in parts.filter(huge)]
        if huge.any():
            parts = pc.if_else(huge, pa.scalar([""], parts.type), parts)
        table = tools.masker.encode(parts, tools.encoder)
        if self._options.train_on == "all":
            table = table.set_column(1, "labels", table["input_ids"])
        too_long = huge | (pc.list_value_length(table["input_ids"]).to_numpy() > tools.max_length)
        untrained = trained_counts(table["labels"].combine_chunks()) == 0
        found = pc.if_else(too_long, Reason.OVER_MAX_LENGTH, pc.if_else(untrained, Reason.NO_ANSWER, None))
        return table.append_column(REASON, pc.coalesce(pa.array(reasons, pa.string()), found))

    def _encode_chats(self, chats: list[tuple[list[Message], Any]], content: Sequence[Any], tools: Tools) -> pa.Table:
        """`content` is columns of all the text that the chats have."""
        specials = [] if self.spec.tokenizer.parse_special_tokens else _special_tokens(tools)
        pattern = "|".join([RESERVED, *(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", token) for token in specials)])
        spelt = np.logical_or.reduce(
            [np.asarray(pc.match_substring_regex(c, pattern).fill_null(False)) for c in content]
        )
        table = self._render_and_encode([None if bad else chat for chat, bad in zip(chats, spelt, strict=True)], tools)
        while getattr(self._options, "too_long", None) == "cut":
            over = np.flatnonzero(pc.equal(table[REASON], Reason.OVER_MAX_LENGTH).fill_null(False)).tolist()
            if not (over := [row for row in over if without_last_answer(chats[row][0])]):
                break
            for row in over:  # rendered again, since the turn that is now last may be written differently
                chats[row] = self._shortened(*chats[row], tools), chats[row][1]
            table = with_rows(table, np.array(over), self._render_and_encode([chats[row] for row in over], tools))
        return table

    def _shortened(self, messages: list[Message], tools_given: Any, tools: Tools) -> list[Message]:
        """Without its last answer, and without every turn that could not fit however short its answer were."""
        messages = without_last_answer(messages)
        answers = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
        template = self._template(tools, tools_given is not None)

        # Without the answer, since templates keep the reasoning of only the last, and so a longer chat may be shorter.
        def cannot_fit(answer: int) -> bool:
            try:
                text = template.render([*messages[:answer], {"role": "assistant", "content": ""}], tools_given)
            except Exception:  # the real answer may have what the template needs
                return False
            return _overflows(text.replace(MARK, ""), tools)

        if len(answers) <= _FEW_ANSWERS or not cannot_fit(answers[-1]):
            return messages
        return messages[: answers[max(bisect_left(answers, True, key=cannot_fit) - 1, 0)] + 1]

    def _render_and_encode(self, chats: Sequence[tuple[list[Message], Any] | None], tools: Tools) -> pa.Table:
        outcomes = [self._parts(*chat, tools) if chat else Reason.SPECIAL_TOKEN for chat in chats]
        parts = pa.array([[""] if isinstance(each, Reason) else each for each in outcomes], PARTS)
        return self._encode_parts(parts, [each if isinstance(each, Reason) else None for each in outcomes], tools)

    def _parts(self, messages: list[Message], tools_given: Any, tools: Tools) -> list[str] | Reason:
        template = self._template(tools, tools_given is not None)
        try:
            if self._options.train_on == "all":
                return [template.render(messages, tools_given).replace(MARK, "")]
            # The search for answers renders the whole chat once for each of them.
            if len(messages) > _MANY_MESSAGES and _overflows(
                template.render(messages, tools_given).replace(MARK, ""), tools
            ):
                return Reason.OVER_MAX_LENGTH
            parts = template.parts(messages, tools_given)
        except AnswersNotFound:
            return Reason.ANSWERS_NOT_FOUND
        except Exception:  # templates raise on purpose, and trip over messages that they do not expect
            return Reason.TEMPLATE_ERROR
        answers = [message for message in messages if message["role"] == "assistant"]
        if any(len(answer) > 2 for answer in answers):
            if not all(name in "".join(parts[1::2]) for answer in answers for name in tool_names(answer)):
                return Reason.TEMPLATE_ERROR  # it leaves tool calls out, which would teach the model to say nothing
            unwanted = [2 * number + 1 for number, answer in enumerate(answers) if answer.get("weight") == 0]
            if unwanted and len(answers) != len(parts) // 2:
                return Reason.ANSWERS_NOT_FOUND
            for answer in unwanted:
                parts[answer - 1 : answer + 1] = parts[answer - 1] + parts[answer], ""
        return ["".join(parts[:-2]), *parts[-2:]] if self._options.train_on == "last_answer" else parts

    def _compile(self, tools: Tools, with_tools: bool) -> ChatTemplate:
        own = tools.tokenizer.chat_templates
        source = self._options.chat_template or (with_tools and own.get("tool_use")) or own.get("default")
        if not source:
            raise SpecError(f"{tools.tokenizer.name} has no chat template. Give one in task.chat_template.")
        variables = {role: token for role, (token, _) in tools.tokenizer.special_tokens.items()}
        return ChatTemplate(source, variables, _special_tokens(tools))


def _overflows(text: str, tools: Tools) -> bool:
    return len(tools.encoder.reference.leading_ids(text, tools.max_length + 1)) > tools.max_length


def _special_tokens(tools: Tools) -> list[str]:
    added = tools.encoder.reference.tokenizer.get_added_tokens_decoder().values()
    return [token.content for token in added if token.special]
