"""What a task kind decides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from shardline.catalog.manifest import TokenizerFacts
from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import Sieve
from shardline.formats import Column, Holds
from shardline.spec import Spec
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.reference import Framing


@dataclass
class Tools:
    """What encoding may use."""

    encoder: Encoder
    tokenizer: TokenizerFacts
    max_length: int
    label_ids: Mapping[str, int]


class Kind(ABC):
    task_columns: list[Column]
    """The source columns that the task reads."""
    identity: list[str]
    """The cleaned columns that two rows share if they are exact repeats."""
    prompt: list[str]
    """The cleaned columns that decide a row's split."""
    reads_plain_text = False

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @property
    def columns(self) -> list[Column]:
        """Every source column that the spec names, once."""
        kept = [Column(name, Holds.ANYTHING, required=False) for name in self.spec.output.keep]
        placing = [Column(name, Holds.KEY) for name in (self.spec.split.group_by, self.spec.split.date_column) if name]
        columns: dict[str, Column] = {}
        for column in (*self.task_columns, *placing, *kept):
            columns.setdefault(column.name, column)
        return list(columns.values())

    @abstractmethod
    def parse(self, sieve: Sieve) -> None:
        """Set aside the records that lack a text, and fill in the `prompt` columns. No rule has run yet."""

    @abstractmethod
    def clean(self, sieve: Sieve, rules: Rules) -> None: ...

    @abstractmethod
    def framing(self, tokenizer: TokenizerFacts, max_length: int) -> Framing: ...

    @abstractmethod
    def encode(self, rows: pa.Table, tools: Tools) -> pa.Table:
        """The shard columns for a batch of cleaned rows, one row for each."""
