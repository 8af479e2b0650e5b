"""Which kind of task a sample of records is for. A kind that is not guessed can still be written by hand."""

import re
from collections.abc import Sequence
from statistics import mean
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.errors import InputError
from shardline.formats.records import MESSAGE_LIST
from shardline.kinds.chat.conversations import read_conversation
from shardline.kinds.chat.literals import parse_literal
from shardline.kinds.preference.guessing import guess_preference
from shardline.kinds.tagging.guessing import guess_tagging
from shardline.labels.numbers import read_numbers

_QUESTION = "instruction|question|prompt|query|problem"
_ANSWER = "output|answer|response|completion|solution"
_LABEL = ".*(labels?|category|class|sentiment|intent|target|topic)"
_SIDES = (
    ("source|src|source_text|input_text|source_sentence", "target|tgt|target_text|output_text|target_sentence"),
    (
        "article|document|dialogue|ticket|report|post|content|text|body|input",
        "summary|highlights|abstract|translation|paraphrase|target",
    ),
    ("inputs?", "outputs?|targets?"),
)
"""Usual names of a text, and of what an encoder-decoder makes of it."""
_SCORE = "(?!lang|quality)(.*[_. -])?(scores?|rating|similarity|relatedness|price|value|toxicity)"
"""Web corpora carry scores of their filters, which are no labels."""
_MOST_NUMBERED_CLASSES = 20
_NO_CLASSES = (
    ".*(date|day|dt|month|year|hour|time|split|set|lang|language|locale|region|country|source|domain|site|tenant"
    "|shard|bucket|batch|dump|version|run|env|id)"
)

_LATIN = re.compile(r"[\x00-\u024f\u1e00-\u1eff]|\W")
"""With punctuation and symbols: what English BERTs are left to spell."""
_IN_T5 = re.compile(r"[^<\\^`{}~\x7f-\U0010ffff]|[\s£«®°»ÉÎÜßàáâäçèéêîóôöùûüăşţșț\u2013—\u2018\u2019“”„•€…]")
_MOST_UNSPELT_BY_BERT, _MOST_UNSPELT_BY_T5 = 0.05, 0.002

Sample = dict[str, list[str]]
"""Some cells of each column."""


def guess_task(sample: Sample, folders: Sample) -> dict[str, Any]:
    """The keys of a spec's `task`. `folders` has the distinct values of each partition column."""

    def is_chat(cell: str) -> bool:
        return isinstance(chat := read_conversation(cell), list) and any(each["role"] == "user" for each in chat)

    if preference := guess_preference(sample, _named(f"{_QUESTION}|conversations|messages|input", list(sample))):
        return preference
    if tagging := guess_tagging(sample):
        return tagging
    if "completion" in sample and any(map(MESSAGE_LIST.match, sample.get("prompt", ())[:20])):
        return {"kind": "chat"}
    for name, cells in sample.items():
        if name != "history" and any(map(is_chat, cells[:20])):
            return {"kind": "chat"} | ({} if name in ("messages", "conversations") else {"messages": name})
    size = {name: mean(map(len, cells)) for name, cells in sample.items()}
    repeats = [name for name, cells in sample.items() if 1 < len(set(cells)) <= len(cells) / 5 and size[name] < 50]
    question, answer = (
        _named(_QUESTION, list(sample)),
        _named(_ANSWER, [name for name in sample if name not in repeats]),
    )
    if question and answer:
        extra = _named("context", list(sample))
        asked = {
            "kind": "instruction",
            "instruction": question,
            **({"input": extra} if extra else {}),
            "output": answer,
        }
        has_turns = any(cell.startswith("[") and cell != "[]" for cell in sample.get("history", ()))
        return asked | ({"prompt": "chat"} if has_turns or MESSAGE_LIST.match(sample[question][0]) else {})
    if sides := _sides([name for name in sample if name not in repeats], sample):
        return {"kind": "seq2seq", "input": sides[0], "output": sides[1]}
    varied = [name for name in sample if size[name] < 100 and len(set(sample[name])) > 1]
    partitions = [name for name, cells in folders.items() if len(cells) > 1]
    classes = [name for name in partitions if not _named(_NO_CLASSES, [name]) and not folders[name][0][0].isdigit()]
    scores = [name for name in varied if _named(f"{_SCORE}|{_LABEL}", [name]) and _are_scores(name, sample[name])]
    label = _named(_LABEL, varied + partitions) or next(iter(scores + repeats + classes), None)
    longest = _without_objects(sorted((name for name in sample if name != label), key=lambda name: -size[name]), sample)
    if not (label and longest):
        return {"kind": "text", "text": longest[0] if longest else label}
    sentences = [name for name in sample if name in longest[:2] and mean(cell.count(" ") for cell in sample[name]) >= 3]
    task = {"kind": "classification", "text": sentences if len(sentences) == 2 else longest[0], "label": label}
    if label in scores:
        return task | {"kind": "regression"} | ({"decimal_mark": ","} if _have_commas(sample[label]) else {})
    return task | ({"multi_label": True} if (folders | sample)[label][0].startswith("[") else {})


def _named(pattern: str, names: list[str]) -> str | None:
    return next((name for name in names if re.fullmatch(rf"(.*after\.)?({pattern})", name, re.IGNORECASE)), None)


def _sides(names: list[str], sample: Sample) -> list[str]:
    """An input and its output, if there are such columns of text and none that is named as a label beside them."""
    texts = [name for name in names if 2 * sum(map(_is_text, sample[name])) > len(sample[name])]
    if _named(_LABEL, [name for name in sample if name not in texts]) or _named(_SCORE, list(sample)):
        return []
    if len(languages := [name for name in texts if name.startswith("translation.")]) == 2:
        return languages
    pairs = ([_named(side, texts) for side in sides] for sides in _SIDES)
    return next(([first, second] for first, second in pairs if first and second), [])


def _is_text(cell: str) -> bool:
    return not cell.startswith("[") and any(map(str.isalpha, cell)) and not _fields_of(cell)


def _fields_of(cell: str) -> list[str]:
    """The keys of an object in JSON, or as pandas writes it to CSV."""
    try:
        found = parse_literal(cell) if cell.startswith("{") else None
    except ValueError:
        return []
    return list(found) if isinstance(found, dict) else []


def _without_objects(names: list[str], sample: Sample) -> list[str]:
    """The columns that may be the text. Refuses where that seems to lie inside an object."""
    objects = [name for name in names if all(map(_fields_of, sample[name][:20]))]
    others = [name for name in names if name not in objects]
    has_prose = any(mean(map(len, sample[name])) >= 20 and any(" " in each for each in sample[name]) for name in others)
    if name := _named("translation", objects) or (
        names[0] if objects and names[0] in objects and not has_prose else None
    ):
        raise InputError(
            f"The column {name!r} holds objects, which are no text to train on. Save the data as JSON Lines, or with a "
            f"column for each field (in pandas, json_normalize), so that a spec can name {name}."
            f"{_fields_of(sample[name][0])[0]}."
        )
    return others


def _are_scores(name: str, cells: list[str]) -> bool:
    """Whole numbers are classes if they are few, and also if their column's name does not say otherwise."""
    values = read_numbers(pa.array(list(filter(None, cells)), pa.string())).by(".")
    distinct = np.unique(numbers := values[~np.isnan(values)])
    if len(numbers) < 0.9 * len(values) or (_have_commas(cells) and name.lower().endswith("labels")):
        return False
    many = len(distinct) > _MOST_NUMBERED_CLASSES and _named(_SCORE, [name]) is not None
    return many or bool(np.count_nonzero(distinct % 1) >= 3)


def _have_commas(cells: list[str]) -> bool:
    readings = read_numbers(pa.array(cells, pa.string()))
    return bool(readings.not_by(".").sum() > readings.not_by(",").sum())


def sampled_texts(task: dict[str, Any], sample: Sample) -> list[str]:
    """For each column that the task tokenizes, some of its cells end to end."""
    named = (task.get(key, key) for key in ("text", "input", "output", "tokens"))
    names = (name for each in named for name in (each if isinstance(each, list) else [each]))
    return ["".join(cell[:200] for cell in sample[name]) for name in names if name in sample]


def guess_tokenizer(task: dict[str, Any], texts: Sequence[str]) -> tuple[str, int]:
    """A small model that suits the task and can spell the texts, and a `max_length`."""

    def spells(known: re.Pattern[str], most_left: float) -> bool:
        return all(len(known.sub("", text)) <= most_left * len(text) for text in texts)

    if task["kind"] == "seq2seq":  # BART's tokens go down to bytes
        return "google-t5/t5-small" if spells(_IN_T5, _MOST_UNSPELT_BY_T5) else "facebook/bart-base", 512
    if task["kind"] not in ("classification", "regression", "token_classification"):
        return "HuggingFaceTB/SmolLM2-135M-Instruct", 2048
    if not spells(_LATIN, _MOST_UNSPELT_BY_BERT):
        return "FacebookAI/xlm-roberta-base", 128
    if task["kind"] == "token_classification":  # capitals tell names
        return "google-bert/bert-base-cased", 128
    return "distilbert/distilbert-base-uncased", 128


def fit_together(tasks: list[dict[str, Any]]) -> bool:
    """Whether some tasks can be mixed. Beside chats, instructions are given the chat's form too."""
    kinds = {task["kind"] for task in tasks}
    for task in tasks:
        task |= {"prompt": "chat"} if task["kind"] == "instruction" and "chat" in kinds else {}
    return len(kinds) == 1 or kinds <= {"instruction", "chat", "text"}
