"""Conversations as people store them, in the one form that Shardline works with, which is that of `transformers`."""

from collections import Counter
from contextlib import suppress
from typing import Any

import orjson

from shardline.cleaning.trimming import trimmed
from shardline.formats.records import MESSAGE_LIST
from shardline.kinds.literals import parse_literal
from shardline.kinds.training_marks import TRAINING_KEYS, is_trained, with_untrained_parts
from shardline.reasons import Reason

Message = dict[str, Any]

RESULT_ROLES = "tool", "ipython", "function"
REASONING_KEYS = "reasoning_content", "thinking", "reasoning"
_CALL = "a call"
"""The role of a message that is only a part of the assistant's turn."""
_ROLES = (
    {role: role for role in ("system", "developer", "user", "assistant", *RESULT_ROLES)}
    | dict.fromkeys(("gpt", "chatgpt", "model", "bot"), "assistant")
    | dict.fromkeys(("function_call", "tool_call"), _CALL)
    | dict.fromkeys(("observation", "tool_response", "function_response"), "tool")
    | {"human": "user"}
)
_PLAIN_ROLES = {role: _ROLES[role] for role in ("system", "user", "assistant", "human", "gpt")}
_PASSED_ON = {"name", "tool_calls", "tool_call_id", "partly_trained"}


def read_conversation(
    cell: str | None,
    system: str | None = None,
    prompt: str | None = None,
    completion: str | None = None,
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
                _add(messages, _message(each, unknown_keys))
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
    """A system turn of the chat's own comes after one that is given beside it."""
    if not (system := trimmed(system or "")) or not messages:
        return messages
    if messages[0]["role"] not in ("system", "developer"):
        return [{"role": "system", "content": system}, *messages]
    own = messages[0]["content"]
    return [messages[0] | {"content": own if system in own else f"{system}\n\n{own}".rstrip()}, *messages[1:]]


def judged(messages: list[Message]) -> list[Message] | Reason:
    answers = [message for message in messages if message["role"] == "assistant"]
    if not all(answer["content"] or "tool_calls" in answer for answer in answers):
        return Reason.EMPTY_TEXT
    if not any(answer.get("weight") != 0 for answer in answers):
        return Reason.DO_NOT_TRAIN if answers else Reason.NO_ANSWER
    return messages


def _is_open(messages: list[Message]) -> bool:
    """Whether the last is reasoning whose answer has not come."""
    return bool(messages) and not messages[-1]["content"] and len(messages[-1]) > 2 and "tool_calls" not in messages[-1]


def _add(messages: list[Message], message: Message) -> None:
    """Some forms give a turn's reasoning, its text and each of its calls as messages of their own."""
    role, last = message["role"], messages[-1] if messages else {"role": None}
    if role == _CALL:
        message["role"] = "assistant"
    goes_on = role == _CALL or (role == "assistant" and _is_open(messages))
    if last["role"] != "assistant" or not goes_on or last.get("weight") != message.get("weight"):
        messages.append(message)
    elif role == _CALL:
        last["tool_calls"] = last.get("tool_calls", []) + message["tool_calls"]
    else:
        last |= message


def _message(given: Message, unknown_keys: Counter[str]) -> Message:
    # Parquet gives every message every key, and templates test for a key by `in`.
    given = _as_chat_completion({key: value for key, value in given.items() if value not in (None, [])})
    role, content = _ROLES[given.pop("role").lower()], given.pop("content", "")
    content = given.pop("refusal", "") if content == "" else content
    if role == _CALL and content:
        calls = parse_literal(content) if isinstance(content, str) else content
        content, given["tool_calls"] = "", calls if isinstance(calls, list) else [calls]
    elif role in RESULT_ROLES and not _is_text(content):
        content = orjson.dumps(content).decode()
    if "function_call" in given:
        given["tool_calls"] = [given.pop("function_call")]
    if "tool_calls" in given:
        calls = given["tool_calls"]
        given["tool_calls"] = list(map(_call, parse_literal(calls) if isinstance(calls, str) else calls))
    parts = content if isinstance(content, list) else [content]
    if thoughts := [part["thinking"] for part in parts if isinstance(part, dict) and part.get("type") == "thinking"]:
        given["reasoning_content"] = "".join(thoughts)
    message = {"role": role, "content": trimmed("".join(map(_text_of, parts)))}
    if given.keys() <= _PASSED_ON and isinstance(content, str):
        return message | given
    if role in ("assistant", _CALL):
        message |= with_untrained_parts([(_text_of(p), isinstance(p, str) or is_trained(p)) for p in parts], given)
    reasonings = [key for key in REASONING_KEYS if isinstance(given.get(key), str) and given[key].strip()]
    unknown_keys.update(given.keys() - {*_PASSED_ON, *REASONING_KEYS, *TRAINING_KEYS})
    unknown_keys.update(key for key in ("weight", "loss_weight", "loss_scale") if given.get(key) not in (None, 0, 1))
    dropped = (*TRAINING_KEYS, *(key for key in REASONING_KEYS if key not in reasonings[:1]))
    return message | {key: value for key, value in given.items() if key not in dropped}


def _as_chat_completion(given: Message) -> Message:
    """From ShareGPT's form, or an item of OpenAI's Responses."""
    match given:
        case {"from": role, **rest} if "role" not in given:
            return {"role": role, "content": rest.pop("value", ""), **rest}
        case {"type": "function_call", "name": name}:
            function = {"name": name, "arguments": given.get("arguments", {})}
            return {"role": "tool_call", "tool_calls": [{"id": given.get("call_id"), "function": function}]}
        case {"type": "function_call_output", "call_id": call_id}:
            return {"role": "tool", "content": given.get("output", ""), "tool_call_id": call_id}
        case {"type": "reasoning"}:
            parts = given.get("content") or given.get("summary") or []
            return {"role": "assistant", "reasoning_content": "\n\n".join(map(_text_of, parts))}
        case {"type": "message", **rest}:
            return rest
    return given


def _call(given: Message) -> Message:
    call = (
        given if "function" in given else {"function": {key: given[key] for key in given if key not in ("id", "type")}}
    )
    function = dict(call["function"])
    if "parameters" in function and "arguments" not in function:
        function["arguments"] = function.pop("parameters")
    if not function["name"].strip():
        raise ValueError
    kept = {key: value for key, value in (call | {"id": given.get("id")}).items() if value is not None}
    return kept | {"type": kept.get("type", "function"), "function": function}


def _is_text(content: Any) -> bool:
    if isinstance(content, list):
        return all(isinstance(part, dict) and part.get("type", "").endswith("text") for part in content)
    return isinstance(content, str)


def _text_of(part: Any) -> str:
    """A part that is not text, such as an image, raises KeyError."""
    if isinstance(part, str):
        return part
    return "" if part.get("type") == "thinking" else part["refusal" if part.get("type") == "refusal" else "text"]


def split_reasoning(content: str) -> tuple[str, str, str, str]:
    """`<think>` if it is there, the reasoning, `</think>` and the answer."""
    reasoning, closing, answer = content.rpartition("</think>")
    opening = "<think>" * reasoning.startswith("<think>")
    return opening, reasoning.removeprefix(opening), closing, answer


def prompts_of(messages: list[Message]) -> tuple[str, str, str, str]:
    """What may tell a chat from others, best first: the user's first, second and other turns; the system's."""
    said = [message["content"] for message in messages if message["role"] == "user"] or [messages[0]["content"]]
    system = messages[0]["content"] if messages[0]["role"] in ("system", "developer") else ""
    return said[0], "".join(said[1:2]), "\n".join(said[2:]), system


def without_last_answer(messages: list[Message]) -> list[Message]:
    answers = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
    return messages[: answers[-2] + 1] if len(answers) > 1 else []
