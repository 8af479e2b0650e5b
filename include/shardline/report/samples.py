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
from shardline.spec.shard_schema import IGNORED, LABEL_ROLES, ShardColumn, ShardSchema
from shardline.storage import Store

TOKENS_SHOWN = 200
_MOST_FILES = 64
"""Of rejects, so that a night does not read all of a long history for a rare reason."""
_REJECTS_A_REASON = 3
_MOST_JOINED = 32
_BYTE = re.compile("<0x[0-9A-F]{2}>")


class Token(NamedTuple):
    text: str
    id: int
    special: bool
    trained: bool
    label: str | None
    """Its class, if it has one of its own."""


class Example(NamedTuple):
    """One sequence of a row."""

    tokens: list[Token]
    length: int
    labels: list[str]
    """Those of the whole row."""
    column: str | None
    """Which sequence it is, if a row has several."""


def examples_of(
    rows: Iterable[Mapping[str, Any]], schema: ShardSchema, tokenizer: Tokenizer, classes: Sequence[str]
) -> list[Example]:
    """Each sequence of each stored row."""
    specials = {number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    label_columns, sequences, examples = schema.columns_of(*LABEL_ROLES), schema.sequences, []
    for row in rows:
        labels = [text for each in label_columns if each.per != "token" for text in _labels(each, row, classes)]
        for sequence in sequences:
            ids = row[sequence.name]
            shown = [each for each in ids[:TOKENS_SHOWN] if each != IGNORED]
            column = next((each for each in label_columns if sequence.name in (each.name, each.follows)), None)
            values = row[column.name] if column and column.follows and column.stored else shown
            tokens = []
            for each, text, value in zip(shown, _texts(shown, tokenizer), values, strict=False):
                trained = column is not None and value != IGNORED
                label = classes[value] if trained and column and column.role == "classes" else None
                tokens.append(Token(text, each, each in specials, trained, label))
            examples.append(Example(tokens, len(ids), labels, sequence.name if len(sequences) > 1 else None))
    return examples


def _labels(column: ShardColumn, row: Mapping[str, Any], classes: Sequence[str]) -> list[str]:
    values = [row[column.name]] if column.per == "row" else row[column.name]
    if column.role == "classes":
        return [classes[number] for number in values]
    return [f"{value:g}" if isinstance(value, float) else str(value) for value in values]


def _texts(ids: Sequence[int], tokenizer: Tokenizer) -> list[str]:
    """The text of each token. Of tokens that share a character, the last has all their text and the others none."""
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


def some_rejects(
    store: Store, files: Sequence[StoredFile], counts: Mapping[str, int], a_reason: int = _REJECTS_A_REASON
) -> list[dict[str, Any]]:
    """A few of each reason that is counted, from the newest input that has it."""
    shown: Counter[str] = Counter()
    rejects = []
    for age, file in enumerate(files[: -_MOST_FILES - 1 : -1]):
        if age > a_reason and all(shown[reason] for reason, count in counts.items() if count):
            break
        if not (data := store.read_large(file.path)):
            continue
        table = decode_rejects(data)
        for reason in table["reason"].unique():  # as scalars, since PyArrow imports pandas to convert a Python value
            rows = table.filter(pc.equal(table["reason"], reason))[: a_reason - shown[reason.as_py()]].to_pylist()
            rejects += [row | {"winner": spell_winner(row["beaten_by"])} for row in rows]
            shown[reason.as_py()] += len(rows)
    return sorted(rejects, key=itemgetter("reason", "file", "line"))
