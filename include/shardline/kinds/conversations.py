"""Conversations as people store them, in the one form that chat templates take."""

from typing import Any

import orjson

from shardline.kinds.chat_template import Message
from shardline.reasons import Reason

_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool", "function", "ipython")} | {
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "model": "assistant",
    "bot": "assistant",
    "function_call": "assistant",
    "observation": "tool",
}


def read_conversation(cell: str | None, system: str | None = None) -> list[Message] | Reason:
    """The messages in a JSON list, trimmed, or why there are none to train on."""
    if cell is None:
        return Reason.MISSING_TEXT
    try:
        messages = [_message(each) for each in orjson.loads(cell)]
    except orjson.JSONDecodeError, AttributeError, KeyError, TypeError:
        return Reason.BAD_MESSAGES
    if system and system.strip() and messages and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system.strip()})
    answers = [message for message in messages if message["role"] == "assistant"]
    if not all(answer["content"] or answer.get("tool_calls") for answer in answers):
        return Reason.EMPTY_TEXT
    return messages if answers else Reason.NO_ANSWER


def _message(given: dict[str, Any]) -> Message:
    if "role" in given:
        role, content = given["role"], given.get("content")
    else:  # ShareGPT
        role, content = given.pop("from"), given.pop("value")
    if type(content) is list:  # a part that is not text, such as an image, has no such key
        content = "".join([part if type(part) is str else part["text"] for part in content])
    message = {"role": _ROLES[role.lower()], "content": "" if content is None else content.strip()}
    if len(given) > 2 or "content" not in given:
        # Parquet gives every message every key, and templates test for a key by `in`.
        message |= {key: value for key, value in given.items() if key not in message and value is not None}
    return message


def prompts_of(messages: list[Message]) -> tuple[str, str, str, str]:
    """What may tell a chat from others, best first: the user's first, second and other turns; the system's."""
    said = [message["content"] for message in messages if message["role"] == "user"] or [messages[0]["content"]]
    system = messages[0]["content"] if messages[0]["role"] in ("system", "developer") else ""
    return said[0], "".join(said[1:2]), "\n".join(said[2:]), system


def tool_names(answer: Message) -> list[str]:
    calls = answer.get("tool_calls")
    functions = (
        [call.get("function", call) for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []
    )
    return [str(function.get("name", "")) for function in functions if isinstance(function, dict)]


def without_last_answer(messages: list[Message]) -> list[Message]:
    answers = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
    return messages[: answers[-2] + 1] if len(answers) > 1 else []
