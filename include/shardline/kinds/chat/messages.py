"""One message, from any of the forms that people store, in the form of `transformers`."""

import re
from collections import Counter
from typing import Any

import orjson

from shardline.cleaning.trimming import trimmed
from shardline.kinds.chat.literals import parse_literal
from shardline.kinds.chat.training_marks import TRAINING_KEYS, UNTRAINED, is_trained, with_untrained_parts

Message = dict[str, Any]

RESULT_ROLES = "tool", "ipython", "function"
REASONING_KEYS = "reasoning_content", "thinking", "reasoning"
CALL = "a call"
"""The role of a message that is only a part of the assistant's turn."""
ROLES = (
    {role: role for role in ("system", "developer", "user", "assistant", *RESULT_ROLES)}
    | dict.fromkeys(("gpt", "chatgpt", "model", "bot"), "assistant")
    | dict.fromkeys(("function_call", "tool_call"), CALL)
    | dict.fromkeys(("observation", "tool_response", "function_response"), "tool")
    | {"human": "user"}
)
_PASSED_ON = {"name", "tool_calls", "tool_call_id", "partly_trained"}
_WEIGHTS = "weight", "loss_weight", "loss_scale"
_PART_KEYS = {"type", "text", "value", "thinking", "refusal", "annotations", "cache_control", *TRAINING_KEYS}
# Without its opening tag, which a generation prompt may write, reasoning must end at the edge of a line.
_REASONING = re.compile(rf"(?s)(?:({UNTRAINED}?<think>)(.*?)|()(.*?\n|.*?(?=</think>\n)))(</think>)(.*)")


def split_reasoning(content: str) -> tuple[str, str, str, str]:
    """`<think>` if it is there, the reasoning, `</think>` and the answer."""
    if "</think>" not in content or not (found := _REASONING.match(content)):
        return "", "", "", content
    return found[1] or "", found[2] or found[4] or "", found[5], found[6]


def read_message(given: Message, unknown_keys: Counter[str]) -> Message:
    """A message in our own form. Raises ValueError, KeyError, TypeError or AttributeError if it is none."""
    # Parquet gives every message every key, and templates test for a key by `in`.
    given = _as_chat_completion({key: value for key, value in given.items() if value is not None})
    role, content = ROLES[given.pop("role").lower()], given.pop("content", "")
    given = {key: value for key, value in given.items() if value not in ("", [])}
    if role in RESULT_ROLES and not _is_text(content):
        content = orjson.dumps(content).decode()
    parts, thoughts, calls = _sorted_parts(role, content or given.pop("refusal", ""), unknown_keys)
    if calls := calls + _calls(given.pop("tool_calls", [])) + _calls(given.pop("function_call", [])):
        given["tool_calls"] = calls
    if thoughts:
        given["reasoning_content"] = "".join(thoughts)
    message = {"role": role, "content": trimmed("".join([text for text, _ in parts]))}
    if given.keys() <= _PASSED_ON and isinstance(content, str):
        return message | given
    if role in ("assistant", CALL):
        message |= with_untrained_parts(parts, given)
    reasoning = next((key for key in REASONING_KEYS if isinstance(given.get(key), str)), None)
    spare = [key for key in REASONING_KEYS if key in given and key != reasoning]
    unknown_keys.update(given.keys() - {*_PASSED_ON, *REASONING_KEYS, *TRAINING_KEYS})
    unknown_keys.update(key for key in spare if given[key] != given.get(reasoning or ""))
    unknown_keys.update(key for key in _WEIGHTS if given.get(key) not in (None, 0, 1))
    return message | {key: value for key, value in given.items() if key not in (*TRAINING_KEYS, *spare)}


def _sorted_parts(
    role: str, content: Any, unknown_keys: Counter[str]
) -> tuple[list[tuple[str, bool]], list[str], list[Message]]:
    """The texts with whether each is trained, the reasoning, and the calls. An image raises KeyError."""
    if role == CALL and content:
        _, thought, _, calls = split_reasoning(content) if isinstance(content, str) else ("", "", "", content)
        return [], [thought.strip()] if thought.strip() else [], _calls(calls)
    if isinstance(content, str):
        return [(content, True)], [], []
    texts, thoughts, calls = [], [], []
    for part in content if isinstance(content, list) else [content]:
        part = {"text": part} if isinstance(part, str) else {key: part[key] for key in part if part[key] is not None}
        kind = part.get("type", "text")
        value = part[kind] if kind in ("thinking", "refusal") and kind in part else part.get("text", part.get("value"))
        if kind == "tool_call":
            calls += _calls(value)
        elif not isinstance(value, str) or not kind.endswith(("text", "thinking", "reasoning", "refusal")):
            raise KeyError(kind)
        elif kind in ("thinking", "reasoning"):
            thoughts.append(value)
        else:
            texts.append((value, is_trained(part)))
        unknown_keys.update(part.keys() - _PART_KEYS)
    return texts, thoughts, calls


def _as_chat_completion(given: Message) -> Message:
    """A message in OpenAI's chat form, from ShareGPT's or from an item of OpenAI's Responses."""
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
            return {"role": "assistant", "reasoning_content": "\n\n".join(part["text"] for part in parts)}
        case {"type": "message", **rest}:
            return rest
    return given


def _calls(given: Any) -> list[Message]:
    given = parse_literal(given) if isinstance(given, str) else given
    return list(map(_call, given if isinstance(given, list) else [given]))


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


def _is_text(result: Any) -> bool:
    """Whether content is text, as opposed to data, which a tool may give too."""
    if isinstance(result, list):
        return bool(result) and all(isinstance(part, dict) and part.keys() == {"type", "text"} for part in result)
    return isinstance(result, str)
