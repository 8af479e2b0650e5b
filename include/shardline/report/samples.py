"""A few examples and rejects, for people to look at."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow.compute as pc
from tokenizers import Tokenizer

from shardline.catalog.manifest import StoredFile
from shardline.catalog.tables import decode_table
from shardline.storage import Store

TOKENS_SHOWN = 200
_REJECTS_A_REASON = 3
_REJECT_FILES = 4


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
    byte_level = type(tokenizer.decoder).__name__ == "ByteLevel"
    examples = []
    for row in rows:
        ids, labels = row["input_ids"], row.get("labels", row["input_ids"])
        tokens = [
            Token(
                tokenizer.decode([each], skip_special_tokens=False) if byte_level else tokenizer.id_to_token(each),
                each,
                each in specials,
                not classes and labels[position] >= 0,
            )
            for position, each in enumerate(ids[:TOKENS_SHOWN])
        ]
        numbers = (labels if isinstance(labels, list) else [labels]) if classes else []
        examples.append(Example(tokens, len(ids), [classes[number] for number in numbers]))
    return examples


def some_rejects(store: Store, files: Sequence[StoredFile]) -> list[dict[str, Any]]:
    """A few of each reason, from the newest input."""
    shown: Counter[str] = Counter()
    rejects = []
    for data in filter(None, (store.read_large(file.path) for file in files[: -_REJECT_FILES - 1 : -1])):
        table = decode_table(data)
        for reason in table["reason"].unique().to_pylist():
            rows = table.filter(pc.field("reason") == reason)[: _REJECTS_A_REASON - shown[reason]].to_pylist()
            rejects += rows
            shown[reason] += len(rows)
    return sorted(rejects, key=lambda reject: reject["reason"])
