"""Conversations as people store them, in the one form that Shardline works with, which is that of `transformers`."""

from collections import Counter
from contextlib import suppress

from shardline.cleaning.trimming import trimmed
from shardline.formats.records import MESSAGE_LIST
from shardline.kinds.chat.literals import parse_literal
from shardline.kinds.chat.messages import CALL, ROLES, Message, read_message
from shardline.reasons import Reason

_PLAIN_ROLES = {role: ROLES[role] for role in ("system", "user", "assistant", "human", "gpt")}


def read_conversation(
    cell: str | None,
    system: str | None = None,
    prompt: str | None = None,
    completion: str | None = None,
    *,
    unknown_keys: Counter[str] | None = None,
) -> list[Message] | Reason:
    """The messages to train on, or why there are none."""
    unknown_keys = Counter() if unknown_keys is None else unknown_keys
    try:
        if cell is not None:
            return judged(with_system(read_messages(cell, unknown_keys), system))
        if prompt is not None and completion is not None:
            return judged(with_system(read_exchange(prompt, completion, unknown_keys), system))
    except ValueError:
        return Reason.BAD_MESSAGES
    return Reason.MISSING_TEXT


def read_messages(cell: str, unknown_keys: Counter[str]) -> list[Message]:
    """The messages in a list. Raises ValueError if it is none."""
    try:
        given, messages = parse_literal(cell), list[Message]()
        if type(given) is not list:
            raise TypeError
        for each in given:
            role, content = (
                (each.get("role"), each.get("content")) if "role" in each else (each.get("from"), each.get("value"))
            )
            if len(each) == 2 and type(content) is str and role in _PLAIN_ROLES and not _is_open(messages):
                messages.append({"role": _PLAIN_ROLES[role], "content": trimmed(content)})
            else:
                _add(messages, read_message(each, unknown_keys))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError from error
    return messages


def read_exchange(prompt: str, completion: str, unknown_keys: Counter[str]) -> list[Message]:
    """TRL's prompt and completion, each a text or a list of messages. Only the completion is trained."""
    asked = read_messages(prompt, unknown_keys) if MESSAGE_LIST.match(prompt) else [_said("user", prompt)]
    answered = [_said("assistant", completion)]
    if MESSAGE_LIST.match(completion):
        with suppress(ValueError):  # an answer may well be JSON, or even a whole dialogue
            if (messages := read_messages(completion, unknown_keys))[0]["role"] == "assistant":
                answered = messages
    return [each | {"weight": 0} if each["role"] == "assistant" else each for each in asked] + answered


def read_history(cell: str, unknown_keys: Counter[str]) -> list[Message]:
    """Alpaca's earlier turns, as pairs or as messages. Raises ValueError if it is neither."""
    if MESSAGE_LIST.match(cell):
        return read_messages(cell, unknown_keys)
    pairs = parse_literal(cell)
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and {*map(type, pair)} == {str} for pair in pairs):
        raise ValueError
    return [_said(*each) for pair in pairs for each in zip(("user", "assistant"), pair, strict=True)]


def _said(role: str, content: str) -> Message:
    return {"role": role, "content": trimmed(content)}


def with_system(messages: list[Message], system: str | None) -> list[Message]:
    """The messages with a system prompt, which goes before any of the chat's own."""
    if not (system := trimmed(system or "")) or not messages:
        return messages
    if messages[0]["role"] not in ("system", "developer"):
        return [{"role": "system", "content": system}, *messages]
    own = messages[0]["content"]
    return [messages[0] | {"content": own if own.startswith(system) else f"{system}\n\n{own}".rstrip()}, *messages[1:]]


def judged(messages: list[Message]) -> list[Message] | Reason:
    answers = [message for message in messages if message["role"] == "assistant"]
    if not all(answer["content"] or "tool_calls" in answer or answer.get("weight") == 0 for answer in answers):
        return Reason.EMPTY_TEXT
    if not any(answer.get("weight") != 0 for answer in answers):
        return Reason.DO_NOT_TRAIN if answers else Reason.NO_ANSWER
    return messages


def _is_open(messages: list[Message]) -> bool:
    """Whether the last is reasoning whose answer has not come."""
    return (
        bool(messages)
        and messages[-1].keys() == {"role", "content", "reasoning_content"}
        and not messages[-1]["content"]
    )


def _add(messages: list[Message], message: Message) -> None:
    """Add a message, joined to the last if it is more of that turn.

    Some forms give a turn's reasoning, its text and each of its calls as messages of their own.
    """
    role, last = message["role"], messages[-1] if messages else {"role": None}
    if role == CALL:
        message["role"] = "assistant"
    goes_on = role == CALL or (role == "assistant" and _is_open(messages))
    if last["role"] != "assistant" or not goes_on or last.get("weight") != message.get("weight"):
        messages.append(message)
    elif role == CALL:
        last |= message | {"content": last["content"], "tool_calls": last.get("tool_calls", []) + message["tool_calls"]}
    else:
        last |= message


def without_last_answer(messages: list[Message]) -> list[Message]:
    answers = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
    return messages[: answers[-2] + 1] if len(answers) > 1 else []
