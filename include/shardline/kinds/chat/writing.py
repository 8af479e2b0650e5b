"""Chats as one tokenizer's template writes them."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from shardline.cleaning.searching import contain_any, pattern_of
from shardline.errors import SpecError
from shardline.jit import Array
from shardline.kinds.base import EncodeContext
from shardline.kinds.chat.columns import Chats
from shardline.kinds.chat.messages import Message
from shardline.kinds.chat.rendering import RESERVED, Renderer
from shardline.reasons import Reason
from shardline.spec.tasks.generative import Chat, Instruction
from shardline.spec.tasks.preference import Preference

PARTS = pa.list_(pa.large_string())


class ChatWriter:
    def __init__(self, task: Chat | Instruction | Preference, parsed: bool | list[str], context: EncodeContext) -> None:
        """`parsed` is `tokenizer.parse_special_tokens`."""
        self.task, self.context = task, context
        added = context.encoder.reference.tokenizer.get_added_tokens_decoder().values()
        self._specials = [token.content for token in added if token.special]
        allowed = parsed if isinstance(parsed, list) else self._specials if parsed else []
        self._forbidden = re.compile(pattern_of([RESERVED, *(each for each in self._specials if each not in allowed)]))
        self._renderer = cache(self._compile)

    def renderer(self, tools: Any = None) -> Renderer:
        return self._renderer(tools is not None)

    def _compile(self, with_tools: bool) -> Renderer:
        tokenizer = self.context.tokenizer
        own = tokenizer.chat_templates
        given = self.task.own_template if isinstance(self.task, Preference) else self.task.chat_template
        source = given or (with_tools and own.get("tool_use")) or own.get("default")
        if not source:
            raise SpecError(f"{tokenizer.name} has no chat template. Give one in task.chat_template.")
        variables = {role: token for role, (token, _) in tokenizer.special_tokens.items()}
        return Renderer(source, variables, self._specials, last_only=self.task.train_on != "answers")

    def suspects(self, columns: Sequence[pa.Array]) -> Array:
        """Which rows spell a special token."""
        return np.logical_or.reduce([contain_any(each, [RESERVED, *self._specials]) for each in columns])

    def is_forbidden(self, *content: Any) -> bool:
        """Whether it spells a special token that the spec does not allow."""
        return bool(self._forbidden.search(orjson.dumps(content).decode()))

    def strip_frame_tokens(self, messages: list[Message], tools: Any) -> None:
        """Take start and stop tokens off the messages' edges, since the template writes them itself."""
        start = self.context.tokenizer.special_tokens.get("bos_token", [""])[0]
        messages[0]["content"] = messages[0]["content"].removeprefix(start)
        stops = self.renderer(tools).stop_tokens
        for answer in (message for message in messages if message["role"] == "assistant"):
            while (stop := next(filter(answer["content"].endswith, stops), None)) and answer["content"] != stop:
                answer["content"] = answer["content"].removesuffix(stop).rstrip()

    def parts(self, messages: list[Message], tools: Any, is_suspect: bool = False) -> list[str] | Reason:
        """As `Renderer.parts`."""
        if is_suspect:
            self.strip_frame_tokens(messages, tools)
            if self.is_forbidden(messages, tools):
                return Reason.SPECIAL_TOKEN
        return self.renderer(tools).parts(messages, tools)

    def outlined(self, chats: Chats, wanted: Array, prompting: bool = False) -> pa.ListArray:
        """As `Renderer.outlined`."""
        if not (wanted & chats.is_plain).any():  # a tokenizer may have a template only for tools, or need none
            return pa.nulls(len(wanted), PARTS)
        return self.renderer().outlined(chats, wanted, prompting)
