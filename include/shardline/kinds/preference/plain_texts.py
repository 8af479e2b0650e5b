"""Where the prompt of two plain texts ends, and what tells one such prompt from another."""

import re
from collections.abc import Sequence
from os.path import commonprefix

import numpy as np
import pyarrow as pa

from shardline.fingerprints.short_texts import is_unspaced

_ANSWER_MARK, _HUMAN_MARK = "\n\nAssistant:", "\n\nHuman:"
_HUMAN_TURN = re.compile(r"(?s)(?:\A\s*|\n\n)Human:(.*?)(?=\n\nAssistant:|\Z)")
_CUE = r"(?:(?i:(?<=\n)[#* ]*(?:assistant|response|answer|output|a)\**:)|\[/INST\]|<\|assistant\|>|(?<=>)assistant\b)"
_TO_LAST_CUE = re.compile(rf"(?s).*{_CUE}")
_TO_LAST_WORD = re.compile(r"(?s).*(?:\S(?=\s)|[\u3002\uff01\uff1f])")
_SHORT = 12
"""An answer may start with so many letters of its prompt, and go on in mid-word."""
_HEADS = tuple(
    re.compile(rf"(?s).*{end}") for end in (rf"{_CUE}\s*\Z", r"(?:\?(?!\S)|\uff1f)", r"(?:\.(?!\S)|\u3002)", "")
)
"""Best first: what the asker wrote for certain, since two answers may well open with the same words."""


def implicit_prompt(answers: Sequence[str]) -> str:
    """The shared beginning: up to its last cue for an answer, or else in whole words. Empty if there is none."""
    shared = commonprefix(list(answers))
    if (mark := shared.rfind(_ANSWER_MARK)) >= 0:  # a transcript, such as Anthropic's
        parts_at_a_question = len(answers) > 1 and _HUMAN_MARK in shared[mark:]
        return "" if parts_at_a_question else shared[: mark + len(_ANSWER_MARK)]
    if found := _TO_LAST_CUE.match(shared):
        return found[0]
    if len(answers) == 1:
        return ""
    if found := _TO_LAST_WORD.match(shared):
        return found[0]
    return shared if any(map(is_unspaced, shared[-3:])) else ""  # the last two may be its vowel and tone


def turns_of(prompt: str) -> tuple[str, str, str, str]:
    """As `Chats.prompts`. It is the same whether the prompt was given or found."""
    turns = _HUMAN_TURN.findall(prompt) if prompt.rstrip().endswith(_ANSWER_MARK) else []
    if not turns:
        head = next(filter(None, (each.match(prompt) for each in _HEADS)))[0]
        turns = [head, prompt[len(head) :]]
    first, *later = (turn.strip() for turn in turns)
    return first, "".join(later[:1]), "\n".join(later[1:]), ""


def without_echoes(prompts: list[str | None], answers: list[tuple[str, ...]], files: pa.Array) -> list[tuple[str, ...]]:
    """Take the prompt off the answers that repeat it, in the files where most do. Elsewhere it is chance."""

    def echoes(prompt: str | None, sides: tuple[str, ...]) -> bool:
        if not (prompt and all(each and each.startswith(prompt) and each != prompt for each in sides)):
            return False
        return all(prompt[-1].isspace() or each[len(prompt)].isspace() for each in sides) or len(prompt) > _SHORT

    found, file = np.array(list(map(echoes, prompts, answers, strict=True)), bool), files.indices.to_numpy()
    if not found.any():
        return answers
    found &= (2 * np.bincount(file, found) > np.bincount(file, list(map(bool, prompts))))[file]
    return [
        tuple(each[len(prompt or "") :] for each in sides) if is_echo else sides
        for prompt, sides, is_echo in zip(prompts, answers, found, strict=True)
    ]
