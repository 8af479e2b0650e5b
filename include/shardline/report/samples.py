"""A few examples and rejects, for people to look at."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow.compute as pc
from tokenizers import Tokenizer

from shardline.catalog.manifest import StoredFile
from shardline.catalog.rejects import decode_rejects, spell_winner
from shardline.storage import Store

TOKENS_SHOWN = 200
_REJECTS_A_REASON = 3
_MOST_JOINED = 32
_BYTE = re.compile("<0x[0-9A-F]{2}>")


class Token(NamedTuple):
    text: str
    id: int
    special: bool
    trained: bool


class Example(NamedTuple):
    tokens: list[Token]
    length: int
    labels: list[str]


def examples_of(rows: Iterable[Mapping[str, Any]], tokenizer: Tokenizer, classes: Sequence[str]) -> list[Example]:
    specials = {number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    examples = []
    for row in rows:
        ids, labels = row["input_ids"], row.get("labels", row["input_ids"])
        shown = ids[:TOKENS_SHOWN]
        tokens = [
            Token(text, each, each in specials, not classes and labels[position] >= 0)
            for position, (each, text) in enumerate(zip(shown, _texts(shown, tokenizer), strict=True))
        ]
        numbers = (labels if isinstance(labels, list) else [labels]) if classes else []
        examples.append(Example(tokens, len(ids), [classes[number] for number in numbers]))
    return examples


def _texts(ids: Sequence[int], tokenizer: Tokenizer) -> list[str]:
    """One for each token. Of tokens that share a character, the last has all their text and the others none."""
    byte_level = type(tokenizer.decoder).__name__ == "ByteLevel"
    texts: list[str] = []
    held: list[int] = []
    for each in ids:
        piece = tokenizer.id_to_token(each)
        if not (byte_level or _BYTE.fullmatch(piece)):
            texts.append(piece)
            held = []
            continue
        text = tokenizer.decode(held := [*held, each], skip_special_tokens=False)
        if text.endswith("\N{REPLACEMENT CHARACTER}") and len(held) < _MOST_JOINED:
            texts.append("")
        else:
            texts.append(text if byte_level or not text.isascii() else piece)
            held = []
    return texts


def some_rejects(store: Store, files: Sequence[StoredFile], a_reason: int = _REJECTS_A_REASON) -> list[dict[str, Any]]:
    """A few of each reason, from the newest input."""
    shown: Counter[str] = Counter()
    rejects = []
    for data in filter(None, (store.read_large(file.path) for file in files[: -a_reason - 2 : -1])):
        table = decode_rejects(data)
        for reason in table["reason"].unique().to_pylist():
            rows = table.filter(pc.field("reason") == reason)[: a_reason - shown[reason]].to_pylist()
            rejects += [row | {"winner": spell_winner(row["beaten_by"])} for row in rows]
            shown[reason] += len(rows)
    return sorted(rejects, key=itemgetter("reason", "file", "line"))
