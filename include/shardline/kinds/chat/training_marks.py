"""The ways in which data says that a row, a turn or a part of a turn is not to be trained on."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from shardline.cleaning.trimming import trimmed

UNTRAINED = "\ufdd2"
"""Stands on either side of such a part, and so keeps its place through the cleaning rules."""
ROW_MARKS = {"label": ["false"], "kto_tag": ["false", "0", "0.0"]}
"""How KTO data marks an answer that is not wanted. A `label` of 0 may as well be a class."""

_TRAINED_IF = "weight", "loss_weight", "loss_scale", "loss", "train", "training", "trainable"
_TRAINED_UNLESS = "mask", "masked"
_BY_OFFSETS = "train_detail", "training_detail"
TRAINING_KEYS = (*_TRAINED_IF, *_TRAINED_UNLESS, *_BY_OFFSETS)
_NO = 0, "0", "0.0", "false", "False", "no"


def is_trained(marked: Mapping[str, Any]) -> bool:
    masked = any(marked.get(key) in (True, "true", "True") for key in _TRAINED_UNLESS)
    return not masked and not any(marked.get(key) in _NO for key in _TRAINED_IF)


def with_untrained_parts(parts: list[tuple[str, bool]], message: Mapping[str, Any]) -> dict[str, Any]:
    """An answer's keys that mark what is not trained, given its parts and whether each is."""
    if not is_trained(message):
        return {"weight": 0}
    if details := next((message[key] for key in _BY_OFFSETS if key in message), None):
        parts = _by_offsets("".join(text for text, _ in parts), details)
    flags = {trained for text, trained in parts if text.strip()}
    if flags != {True, False}:
        return {"weight": 0} if flags == {False} else {}
    marked = "".join(text if trained else _untrained(text) for text, trained in _with_spaces_moved_on(parts))
    return {"content": trimmed(marked), "partly_trained": True}


def _with_spaces_moved_on(parts: list[tuple[str, bool]]) -> Iterator[tuple[str, bool]]:
    """Move each part's trailing space to the next, since a space belongs to the token after it."""
    spaces = ""
    for text, trained in parts:
        yield (whole := spaces + text).rstrip(" "), trained
        spaces = whole[len(whole.rstrip(" ")) :]


def _untrained(text: str) -> str:
    """Mark a text as not trained, inside its line breaks, which templates strip."""
    before, bare, after = text.partition(text.strip("\r\n")) if text.strip() else (text, "", "")
    return f"{before}{UNTRAINED}{bare}{UNTRAINED}{after}" if bare else text


def _by_offsets(text: str, details: list[dict[str, Any]]) -> list[tuple[str, bool]]:
    """Parts from ranges, as axolotl reads them: both ends count, and what no range covers is not trained."""
    flags = [False] * len(text)
    for detail in details:
        covered = range(len(text))[detail["begin_offset"] : detail["end_offset"] + 1]
        flags[covered.start : covered.stop] = [is_trained(detail)] * len(covered)
    runs = groupby(zip(text, flags, strict=True), lambda pair: pair[1])
    return [("".join(character for character, _ in run), trained) for trained, run in runs]
