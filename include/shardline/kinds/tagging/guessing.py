"""Whether a sample of records has lists of words and of their tags."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from shardline.formats.conll_fields import WORD_NAMES
from shardline.kinds.tagging.cells import lists_in

_TAGS = ("tags|labels", "ner.*", "upos.*", ".*(tag|label)s?")
"""The likeliest first."""
_CELLS = 200
_PLAINLY = 0.8
_MOST_SPACES_A_WORD = 0.5


def guess_tagging(sample: Mapping[str, list[str]]) -> dict[str, Any] | None:
    """The keys of a spec's `task`, if two columns have lists that are as long as each other."""
    columns = {name: lists for name, cells in sample.items() if (lists := _lists(cells[:_CELLS]))}
    items = {name: [item for each in lists for item in each] for name, lists in columns.items()}
    texts = [name for name, each in items.items() if _are_words(each)]
    if not texts:
        return None
    words = max(texts, key=lambda name: (bool(WORD_NAMES.fullmatch(name)), len(set(items[name]))))

    def lines_up(name: str) -> bool:
        same = sum(len(one) == len(other) for one, other in zip(columns[name], columns[words], strict=False))
        # A record that lacks either cell shifts the rest of that column.
        named = WORD_NAMES.fullmatch(words) and re.fullmatch("|".join(_TAGS), name, re.IGNORECASE)
        return same >= _PLAINLY * len(columns[words]) or bool(named and len(sample[name]) != len(sample[words]))

    def rank(name: str) -> tuple[int, int]:
        matches = (at for at, pattern in enumerate(_TAGS) if re.fullmatch(pattern, name, re.IGNORECASE))
        return next(matches, len(_TAGS)), len(set(items[name]))

    tags = [name for name in columns if name != words and lines_up(name) and len(set(items[name])) < len(items[name])]
    if not tags or len(items[words]) < 2 * len(columns[words]):
        return None
    return {"kind": "token_classification", "tokens": words, "tags": min(tags, key=rank)}


def _lists(cells: list[str]) -> list[list[str]]:
    """Empty unless most cells are lists."""
    lists = lists_in(pa.array(cells, pa.large_string()))
    return [each or [] for each in lists.to_pylist()] if 2 * lists.null_count < len(lists) else []


def _are_words(items: list[str]) -> bool:
    spaces = sum(item.count(" ") for item in items)
    return spaces <= _MOST_SPACES_A_WORD * len(items) and not all(item.lstrip("-").isdigit() for item in items)
