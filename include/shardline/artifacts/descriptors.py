"""What the stages hand to each other. All of it lives in `cache/`, and none is promised to a later release."""

from datetime import date, datetime
from typing import ClassVar, override

from shardline.catalog.claims import Ledger
from shardline.catalog.manifest import RowCounts, Shard, StoredFile, TokenizerFacts, TokenStats, Verdict
from shardline.frozen import Frozen, key_of
from shardline.spec import Spec
from shardline.spec.base import SplitName
from shardline.spec.shard_schema import ShardSchema
from shardline.storage.listing import ListedFile


class Descriptor(Frozen):
    """Written last, so its presence says that the work is done."""

    folder: ClassVar[str]

    def files(self) -> list[str]:
        """The stored files that it is of no use without."""
        raise NotImplementedError

    def published_files(self) -> list[StoredFile]:
        """Those of them that become part of a version."""
        return []


class Bundle(Frozen):
    """Files that one worker reads in turn: several small ones of one day, or one large one."""

    key: str
    day: date | None
    split: SplitName | None
    files: list[ListedFile]
    kept: bool = False
    """Some of its files have expired, so it cannot be read again."""

    @property
    def size(self) -> int:
        return sum(file.entry.size for file in self.files)


class Unit(Frozen):
    """A bounded slice of a bundle, cleaned."""

    counts: RowCounts
    rewritten: dict[str, int]
    unknown_keys: dict[str, int] = {}
    text_bytes: int
    rows: str
    fingerprints: str
    retractions: str | None = None
    """The texts of records whose label stands for no class."""
    rejects: list[StoredFile]


class Faults(Frozen):
    count: int
    first_line: int
    first_reason: str


class Cleaned(Descriptor):
    folder: ClassVar[str] = "cleaned"

    units: list[Unit]
    columns: list[str]
    """The columns named in the spec that some file has."""
    records: dict[str, int]
    """By file."""
    faults: dict[str, Faults]

    @override
    def files(self) -> list[str]:
        paths = [path for unit in self.units for path in (unit.rows, unit.fingerprints, unit.retractions) if path]
        return paths + [file.path for file in self.published_files()]

    @override
    def published_files(self) -> list[StoredFile]:
        return [file for unit in self.units for file in unit.rejects]


class FingerprintPack(Descriptor):
    """Several units' fingerprints, end to end."""

    folder: ClassVar[str] = "packs"

    path: str
    bounds: list[int]

    @override
    def files(self) -> list[str]:
        return [self.path]


class UnitSelection(Frozen):
    """What `select` decided for one unit."""

    fates: str
    set_aside: dict[str, int]
    labels: dict[SplitName, dict[str, int]]
    """Kept rows by split and by the spelling of their label."""
    kept: dict[SplitName, int]


class Selection(Descriptor):
    folder: ClassVar[str] = "selected"

    choices: list[UnitSelection]
    packs: list[str]
    ledger: Ledger
    """With these rows' claims added."""

    @override
    def files(self) -> list[str]:
        return [choice.fates for choice in self.choices] + self.ledger.files()


class TokenizeJob(Frozen):
    """One unit to tokenize."""

    key: str
    unit: Unit
    fates: str
    label_ids: dict[str, int]

    def key_for(self, kernels_trusted: bool) -> str:
        return self.key if kernels_trusted else key_of(self.key, "reference only")


class Tokenized(Descriptor):
    folder: ClassVar[str] = "tokenized"

    shards: list[Shard]
    columns: list[str]
    rejects: list[StoredFile]
    set_aside: dict[str, int]
    tokens: TokenStats
    engines: dict[str, int]

    @override
    def files(self) -> list[str]:
        return [file.path for file in self.published_files()]

    @override
    def published_files(self) -> list[StoredFile]:
        return [*self.shards, *self.rejects]


class Plan(Frozen):
    """The state of a run after `plan`."""

    id: str
    spec: Spec
    data_date: date
    planned_at: datetime
    base: str | None
    """The version that was `latest` at the time."""
    held_back: str | None
    """The one that would have been, but for a rollback."""
    tokenizer: TokenizerFacts
    max_length: int
    cleaning: str
    hook_sources: dict[str, str]
    evaluation: list[ListedFile]
    bundles: list[Bundle]
    tasks: list[list[int]]
    """The bundles to clean, by position, shared out among tasks."""

    @property
    def shard_schema(self) -> ShardSchema:
        return self.spec.shard_schema(self.tokenizer.pad_id, self.tokenizer.token_types)


class TokenizePlan(Frozen):
    """The state of a run after `select`."""

    selection: str
    split_settings: dict[str, object]
    labels: list[str]
    jobs: list[TokenizeJob]
    tasks: list[list[int]]
    """The jobs to tokenize, by position, as tasks."""
    gates: list[Verdict]
    notices: list[str]
    selected_at: datetime
    select_seconds: float
