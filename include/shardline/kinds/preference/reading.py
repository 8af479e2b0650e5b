"""A record's cells as a prompt and its answers, whether they are texts or messages, and the prompt given or not."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from shardline.cleaning.trimming import trimmed
from shardline.formats.records import MESSAGE_LIST
from shardline.kinds.chat.conversations import judged, read_messages, with_system
from shardline.kinds.chat.messages import Message
from shardline.reasons import Reason

VERDICTS = dict.fromkeys(("true", "t", "yes", "1", "1.0"), "true")
VERDICTS |= dict.fromkeys(("false", "f", "no", "0", "0.0"), "false")
_ANSWER_MARK = "\n\nAssistant:"
_HUMAN_TURN = re.compile(r"(?s)(?:\A\s*|\n\n)Human:(.*?)(?=\n\nAssistant:|\Z)")
_SENTENCE = re.compile(r"(?m)\S.*?(?:[.?!](?=\s|\Z)|[\u3002\uff01\uff1f]|(?=\n))")
_TO_LAST_WORD = re.compile(r"(?s).*(?:\S(?=\s)|[\u3002\uff01\uff1f])")


class Comparison(NamedTuple):
    """Each part is a list of messages, or else a list of one message with no role, for plain text."""

    prompt: list[Message]
    answers: list[list[Message]]
    turns: tuple[str, ...] = ()
    """Of a plain text: what may tell its prompt from others, as `Chats.prompts` gives it for a chat."""

    @property
    def is_chat(self) -> bool:
        return "role" in self.prompt[0]

    @property
    def messages(self) -> list[Message]:
        return [message for part in (self.prompt, *self.answers) for message in part]


def read_comparison(
    prompt: str | None, answers: Sequence[str], system: str | None, as_chat: bool, unknown_keys: Counter[str]
) -> Comparison | Reason:
    """`as_chat` makes turns of a plain prompt and its answers."""
    prompt = prompt if prompt and prompt.strip() != "[]" and not prompt.isspace() else None
    try:
        asked = read_messages(prompt, unknown_keys) if prompt and MESSAGE_LIST.match(prompt) else None
        sides = [_messages_in(answer, unknown_keys) for answer in answers]
    except ValueError:
        return Reason.BAD_MESSAGES
    if not (asked or any(sides)):
        plain = _of_texts(prompt, answers)
        if isinstance(plain, Reason) or not as_chat:
            return plain if isinstance(plain, Reason) or not system else _with_preface(plain, system)
        prompt, *answers = (message["content"] for message in plain.messages)
    said = [
        side or [{"role": "assistant", "content": trimmed(text)}] for side, text in zip(sides, answers, strict=True)
    ]
    asked = asked or ([{"role": "user", "content": trimmed(prompt)}] if prompt else [])
    return _of_messages(asked, said, system)


def stored_comparisons(prompts: pa.Array, answers: Sequence[pa.Array]) -> list[Comparison | None]:
    """From columns of JSON."""
    rows = zip(*(each.cast(pa.large_binary()).to_pylist() for each in (prompts, *answers)), strict=True)
    return [prompt and Comparison(orjson.loads(prompt), list(map(orjson.loads, sides))) for prompt, *sides in rows]


def fault_of(comparison: Comparison) -> Reason | None:
    """Why it cannot be trained on, be it as read or as the rules left it."""
    prompt, answers, _ = comparison
    if not comparison.is_chat:
        texts = [answer[0]["content"].strip() for answer in answers]
        if not (all(texts) and prompt[0]["content"].strip()):
            return Reason.EMPTY_TEXT
        return Reason.IDENTICAL_ANSWERS if texts[:1] == texts[1:] else None
    for answer in answers:
        if isinstance(outcome := judged(answer), Reason):
            return outcome
        if any(message.get("weight") == 0 or "partly_trained" in message for message in answer):
            return Reason.DO_NOT_TRAIN  # a preference loss takes in all of an answer
    return Reason.IDENTICAL_ANSWERS if answers[:1] == answers[1:] else None


def _shared_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    """How much of their beginning two texts or lists have in common."""
    return bisect_left(range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1])


def _messages_in(cell: str, unknown_keys: Counter[str]) -> list[Message] | None:
    """The messages of a list, or the one of an object, as LLaMA-Factory has it. None for a text."""
    if cell.startswith("{") and MESSAGE_LIST.match(listed := f"[{cell}]"):
        with suppress(ValueError):  # an answer may well be JSON
            if (messages := read_messages(listed, unknown_keys))[0]["role"] == "assistant":
                return messages
    return read_messages(cell, unknown_keys) if MESSAGE_LIST.match(cell) else None


def _of_texts(prompt: str | None, answers: Sequence[str]) -> Comparison | Reason:
    """Nothing is trimmed or put between prompt and answer, since the model is to go on from one to the other."""
    if prompt is None:
        if answers[:1] == answers[1:]:
            return Reason.IDENTICAL_ANSWERS
        if not (prompt := _implicit_prompt(answers)).strip():
            return Reason.NO_SHARED_PROMPT
        # How alike the answers happen to begin must not decide the split.
        turns = _HUMAN_TURN.findall(prompt) or [found[0] for found in islice(_SENTENCE.finditer(prompt), 3)]
    else:
        turns = _HUMAN_TURN.findall(prompt) if prompt.rstrip().endswith(_ANSWER_MARK) else []
    if all(answer.startswith(prompt) for answer in answers):
        answers = [answer[len(prompt) :] for answer in answers]
    first, *later = [turn.strip() for turn in turns or [prompt]]
    telling = first, "".join(later[:1]), "\n".join(later[1:]), ""
    return Comparison([{"content": prompt}], [[{"content": answer}] for answer in answers], telling)


def _implicit_prompt(answers: Sequence[str]) -> str:
    """The shared beginning: up to the last turn of a transcript such as Anthropic's, or else in whole words."""
    shared = answers[0][: _shared_length(answers[0], answers[-1])]
    if (mark := shared.rfind(_ANSWER_MARK)) >= 0:
        return shared[: mark + len(_ANSWER_MARK)]
    return found[0] if len(answers) > 1 and (found := _TO_LAST_WORD.match(shared)) else ""


def _with_preface(plain: Comparison, system: str) -> Comparison:
    prompt, system = plain.prompt[0]["content"], trimmed(system)
    return plain if prompt.startswith(system) else plain._replace(prompt=[{"content": f"{system}\n\n{prompt}"}])


def _of_messages(asked: list[Message], sides: list[list[Message]], system: str | None) -> Comparison | Reason:
    if any(side[0]["role"] != "assistant" for side in sides) or not asked:  # whole chats
        if sides[:1] == sides[1:]:
            return Reason.IDENTICAL_ANSWERS
        if not (start := _answers_start(sides)):
            return Reason.NO_SHARED_PROMPT
        own, sides = sides[0][:start], [side[start:] for side in sides]
        if not _repeats(own, asked):
            if asked[-1]["role"] == "user":
                return Reason.NO_SHARED_PROMPT
            own = asked + own
        asked = own
    return Comparison(with_system(asked, system), sides)


def _answers_start(chats: list[list[Message]]) -> int:
    """Where two chats part, if both go on with an answer. Of a single chat, its last reply to the user. Else 0."""
    if len(chats) == 1:
        start = max((at + 1 for at, message in enumerate(chats[0]) if message["role"] == "user"), default=0)
    else:
        start = _shared_length(*chats)
    return start if all(start < len(chat) and chat[start]["role"] == "assistant" for chat in chats) else 0


def _repeats(chat: list[Message], asked: list[Message]) -> bool:
    """Whether the chat has all that the prompt column says, as in UltraFeedback."""
    if chat[: len(asked)] == asked:
        return True
    text = " ".join(word for message in chat for word in message["content"].split())
    return all(" ".join(message["content"].split()) in text for message in asked)
