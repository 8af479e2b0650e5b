"""What a task kind decides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.catalog.manifest import TokenizerFacts
from shardline.cleaning.keying import key_columns
from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import Sieve
from shardline.errors import SpecError
from shardline.formats import Column, ColumnType
from shardline.kinds.masking import Masker
from shardline.spec import Spec
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.reference import Framing
from shardline.tokenization.special_tokens import Parsed

REASON = "__reason__"


@dataclass(frozen=True, eq=False)
class EncodeContext:
    """What encoding may use."""

    encoder: Encoder
    masker: Masker
    tokenizer: TokenizerFacts
    max_length: int
    label_ids: Mapping[str, int]


class Kind(ABC):
    task_columns: list[Column]
    """The source columns that the task reads."""
    dedupe_columns: list[str]
    """The cleaned columns that two rows share if they are exact repeats."""
    split_columns: list[str]
    """The cleaned columns that decide a row's split."""
    later_split_columns: Sequence[str] = ()
    """Each in turn takes the place of a prompt that many rows share. The last is not a turn of the user."""
    answer_columns: Sequence[str] = ()
    """The cleaned columns that near duplicates must share, if there is no label."""
    text_columns: list[str]
    """The cleaned columns that have all of a row's text."""
    spent_columns: Sequence[str] = ()
    """Stored columns that `encode` does not read."""
    reads_plain_text = False
    rows_at_once: int | None = None
    """A bound on the batches of `encode`, for a kind that makes Python objects of its rows."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @property
    def columns(self) -> list[Column]:
        """Every source column that the spec names, once."""
        kept = [Column(name, ColumnType.ANYTHING, required=False) for name in self.spec.output.keep]
        placing = [
            Column(name, ColumnType.KEY) for name in (self.spec.split.group_by, self.spec.split.date_column) if name
        ]
        source, own = self.spec.source, [*self.task_columns, *placing]
        # A file of tombstones has only keys, and a text need not bring its label.
        optional = {self.spec.task.label_column} if source.label_files else set()
        own = [each._replace(required=False) if source.deleted_when or each.name in optional else each for each in own]
        return once_each([*own, *key_columns(source), *kept])

    @abstractmethod
    def parse(self, sieve: Sieve) -> None:
        """Set aside the records that lack a text, and fill in the `split_columns`. No rule has run yet."""

    @abstractmethod
    def clean(self, sieve: Sieve, rules: Rules) -> None: ...

    def read_labels(self, sieve: Sieve) -> None:
        """Fill in LABEL from the task's label column, and set aside the records that have none."""
        raise NotImplementedError

    def as_chats(self, rows: pa.Table) -> list[pa.ChunkedArray] | None:
        """In place of the `dedupe_columns`: those of a chat that says the same, so that repeats meet across sources."""
        return None

    def label_fingerprints(self, rows: pa.Table) -> dict[str, Any]:
        """What `select` must know of cleaned rows whose labels do not fit in LABEL."""
        return {}

    def evaluation_texts(self, cells: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        """A column of the files of `split.decontaminate`, in the form of the `text_columns`."""
        return cells

    def texts_of(self, rows: pa.Table) -> pa.Table:
        """The `split_columns`, `later_split_columns` and `answer_columns` of stored rows."""
        return rows

    @abstractmethod
    def framing(self, tokenizer: TokenizerFacts, max_length: int) -> Framing: ...

    @abstractmethod
    def encode(self, rows: pa.Table, context: EncodeContext) -> pa.Table:
        """The shard columns for a batch of cleaned rows, one row for each. REASON may say why one is unfit."""

    @property
    def _parsed_tokens(self) -> Parsed:
        given = self.spec.tokenizer.parse_special_tokens
        return given if isinstance(given, bool) else tuple(given) or False

    def _closed_framing(self, tokenizer: TokenizerFacts) -> Framing:
        """Whole texts, with the tokenizer's own special tokens and exactly one end token."""
        end = tokenizer.id_of("eos_token" if "eos_token" in tokenizer.special_tokens else "sep_token")
        if end is None:
            raise SpecError(f"{tokenizer.name} has no end token, which this task needs. Save it with an eos_token.")
        return Framing(
            parse_special_tokens=self._parsed_tokens, end_token=end, start_token=tokenizer.id_of("bos_token")
        )


def once_each(columns: Iterable[Column]) -> list[Column]:
    """As each is first named, but required if it is anywhere."""
    found: dict[str, Column] = {}
    for column in columns:
        first = found.get(column.name, column)
        found[column.name] = first._replace(required=first.required or column.required)
    return list(found.values())
