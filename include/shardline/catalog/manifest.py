"""The stored description of one version. A change here is a change of format: see docs/format.md."""

import operator
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from shardline.frozen import Frozen
from shardline.spec.base import SPLITS, SplitName
from shardline.spec.shard_schema import ShardSchema

FORMAT_VERSION = 2
SOURCES = "sources"
FEATURES = frozenset({SOURCES})
"""Those additions to format 2 that this release can read."""
FIRST = "first"

OfLabelFiles = Annotated[bool, Field(exclude_if=operator.not_)]
"""Whether it is of `source.label_files`. It is stored only if so."""
SourceName = Annotated[str, Field(exclude_if=operator.not_)]
"""Which source of a mix it is of."""


class SourceFile(Frozen):
    uri: str
    size: int
    pin: str
    day: date | None
    labels: OfLabelFiles = False
    source: SourceName = ""


class TokenizerFacts(Frozen):
    name: str
    hash: str
    files: dict[str, str]
    """Each file's SHA-256, by name."""
    model_max_length: int | None
    token_types: bool
    truncation_side: str
    specials: dict[Literal["single", "pair"], int]
    """How many special tokens a row gets."""
    vocabulary_size: int
    """How many embeddings a model needs, with any added tokens."""
    special_tokens: dict[str, tuple[str, int]]
    """Text and id by role, such as `pad_token`."""
    chat_templates: dict[str, str]
    encoder_decoder: bool = False
    target_frame: Annotated[tuple[list[int], list[int]] | None, Field(exclude_if=operator.not_)] = None
    """Of an encoder-decoder's output, if it is known."""

    @property
    def folder(self) -> str:
        return f"tokenizers/{self.hash}"

    @property
    def unknown_id(self) -> int | None:
        """Byte-level tokenizers name their end token as the unknown one too, and have none."""
        unknown = self.id_of("unk_token")
        return None if unknown in (self.id_of("eos_token"), self.id_of("bos_token")) else unknown

    @property
    def pad_id(self) -> int:
        return next(
            (self.special_tokens[role][1] for role in ("pad_token", "eos_token") if role in self.special_tokens), 0
        )

    def id_of(self, role: str) -> int | None:
        return self.special_tokens[role][1] if role in self.special_tokens else None


class StoredFile(Frozen):
    path: str
    bytes: int
    sha256: str
    rows: int


class Span(Frozen):
    """Bounds, both included, on where some records were read. They spare `why` from opening every file."""

    files: tuple[int, int]
    """Positions in the manifest's `sources`."""
    lines: tuple[int, int] | None


class RecordFile(StoredFile):
    span: Span | None = None


class Shard(RecordFile):
    split: SplitName
    day: date | None = None
    examples: int
    """Equal to `rows`, unless examples are packed or documents continued."""
    tokens: int
    origins: StoredFile | None = None
    """Where each of its rows was read. Format 1 does not tell."""
    source: SourceName = ""


class RowCounts(Frozen):
    read: int
    kept: int
    set_aside: dict[str, int]

    @classmethod
    def total(cls, counts: Iterable[RowCounts]) -> Self:
        read, kept, set_aside = 0, 0, Counter[str]()
        for each in counts:
            read, kept = read + each.read, kept + each.kept
            set_aside.update(each.set_aside)
        return cls(read=read, kept=kept, set_aside=dict(set_aside.most_common()))


class Resampling(Frozen):
    seed: int
    counts: list[int]
    """The size of each class in the resampled train split."""
    weights_without: list[float]
    """The weights for train as it is stored."""


class ClassWeights(Frozen):
    scheme: str
    labels: list[str]
    counts: dict[SplitName, list[int]]
    weights: list[float]
    """For train as `load` gives it, and so after any resampling."""
    pos_weight: list[float] | None = None
    resampling: Resampling | None = None
    weights_unmixed: Annotated[list[float] | None, Field(exclude_if=operator.not_)] = None
    """The weights for train as it is stored, if its sources have shares."""


class SideStats(Frozen):
    """Counts of the inputs or the outputs alone."""

    known: int
    """Tokens of the vocabulary."""
    unknown: int
    """Characters that became the unknown token, estimated from a sample."""
    truncated: int


class TokenStats(Frozen):
    """Counts of a unit's tokens, which can be added up over units."""

    lengths: dict[int, int] = {}
    """Examples by their length in tokens, rounded down to two significant digits."""
    tokens: int = 0
    unknown: int = 0
    truncated: int = 0
    """Examples that reach `max_length`."""
    spelled: int = 0
    """Examples with a special token that is encoded as letters, estimated from a sample."""
    spelled_tokens: list[str] = []
    endings: list[int] = []
    """The tokens that examples end with, if those are few."""
    values: Annotated[dict[float, int], Field(exclude_if=operator.not_)] = {}
    """Examples by the number that they are labelled with, rounded up to one of a few."""
    sides: Annotated[dict[str, SideStats], Field(exclude_if=operator.not_)] = {}
    """For the `input` and the `output`, where each is a sequence of its own."""

    @property
    def examples(self) -> int:
        return sum(self.lengths.values())


class UnitRecord(Frozen):
    """What one unit of input gave, kept so that later builds can tell new input from old."""

    bundle_key: str
    day: date | None
    rows: RowCounts
    classes: dict[int, int]
    tokens: TokenStats
    labels: OfLabelFiles = False
    source: SourceName = ""


class MixedSource(Frozen):
    share: float | None
    cleaning: str
    lacks: list[str] = []
    """Those of the columns of `split.group_by` and `clean.erase` that none of its files has."""


class Erasure(Frozen):
    """What `gc` needs to tell whether a version has records that a later one erases."""

    column: str
    values: int
    listed: str
    """A file of those values' hashes."""
    subjects: list[str] = []
    """For each unit, a file with the hash of each record's value."""


class Verdict(Frozen):
    gate: str
    outcome: Literal["passed", "failed", "waived", "not_judged"]
    finding: str
    day: date | None = None
    limit: float | None = None
    waiver: str | None = None
    """The reason that the spec gave."""
    accepted: dict[str, float] = {}
    """The shares that were waived, which later versions may keep."""
    source: SourceName = ""


class Manifest(ShardSchema):
    format_version: int = FORMAT_VERSION
    """As it is stored."""
    needs: list[str] = []
    """The additions to that format without which a reader would get wrong rows."""
    id: str
    name: str
    data_date: date
    planned_at: datetime
    spec: dict[str, Any]
    """Not a Spec, so that a version still opens after the spec's keys change."""
    cleaning: str | None
    """A hash of the settings and hooks by which records were read and cleaned, if it is known."""
    split_settings: dict[str, Any]
    splits_since: str = FIRST
    """The version after which rows last moved between splits, by consent."""
    tokenizer: TokenizerFacts
    max_length: int
    labels: list[str]
    """Class names by id."""
    rows: RowCounts
    rewritten: dict[str, int]
    """Texts that each cleaning rule changed."""
    class_weights: ClassWeights | None
    engines: dict[str, int]
    """Texts tokenized by each engine."""
    gates: list[Verdict]
    notices: list[str]
    seconds: dict[str, float]
    shards: list[Shard]
    rejects: list[RecordFile]
    units: list[UnitRecord]
    sources: list[SourceFile]
    erasure: Erasure | None = None
    mix: dict[str, MixedSource] = {}

    @property
    def splits(self) -> dict[SplitName, int]:
        """Examples in each split that has any."""
        counts = {split: sum(shard.examples for shard in self.shards_of(split)) for split in SPLITS}
        return {split: count for split, count in counts.items() if count}

    @property
    def tokens(self) -> int:
        return sum(shard.tokens for shard in self.shards)

    @property
    def fill_rate(self) -> float | None:
        """Of packed rows, the share of `max_length` that they use."""
        rows = sum(shard.rows for shard in self.shards)
        return self.tokens / (rows * self.max_length) if self.packed else None

    @property
    def tables(self) -> list[StoredFile]:
        return [*self.shards, *(shard.origins for shard in self.shards if shard.origins), *self.rejects]

    @property
    def files(self) -> list[str]:
        """The paths of its tokenizer, its tables and its erasure."""
        tokenizer = (f"{self.tokenizer.folder}/{name}" for name in self.tokenizer.files)
        erasure = [self.erasure.listed, *self.erasure.subjects] if self.erasure else []
        return [*tokenizer, *(file.path for file in self.tables), *erasure]

    def input_of(self, labels: bool) -> Self:
        """With only the sources and units of the label files, or only the others."""
        sources = [file for file in self.sources if file.labels == labels]
        return self.model_copy(update={"sources": sources, "units": [u for u in self.units if u.labels == labels]})

    def of_source(self, name: str) -> Self | None:
        """The version as if it had only that source, but for its labels and rejects. None if it has no such source."""
        if name not in self.mix:
            return None if name or self.mix else self
        units = [unit for unit in self.units if unit.source == name]
        source = {key: value for key, value in self.spec["sources"][name].items() if key != "share"}
        shared = {key: value for key, value in self.spec.items() if key != "sources"}
        own = {
            key: [each for each in getattr(self, key) if each.source == name] for key in ("sources", "shards", "gates")
        }
        spec = shared | {"task": source.pop("task"), "source": source}
        rows = RowCounts.total(unit.rows for unit in units)
        return self.model_copy(
            update=own | {"spec": spec, "cleaning": self.mix[name].cleaning, "units": units, "rows": rows, "mix": {}}
        )

    @property
    def source_specs(self) -> list[dict[str, Any]]:
        return list(self.spec["sources"].values()) if self.mix else [self.spec["source"]]

    def shards_of(self, split: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.split == split]
