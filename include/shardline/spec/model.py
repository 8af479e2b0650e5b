"""The whole spec."""

import math
import os
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from shardline.spec.base import Location, Name, OneOrMore, Section, Share, SplitName, from_spec_folder
from shardline.spec.source import Source
from shardline.spec.tasks import Task

SHARD_COLUMNS = ("input_ids", "attention_mask", "token_type_ids", "labels", "seq_lengths")


class Clean(Section):
    min_chars: PositiveInt = 1
    """Shorter texts are set aside."""
    max_chars: PositiveInt | None = None
    """Longer texts are set aside."""
    dedupe: Literal["exact", "none"] = "exact"
    """Which repeats to set aside."""
    on_conflict: Literal["last", "first", "drop"] = "last"
    """Which label stands when repeats of one text disagree."""


class Split(Section):
    ratios: dict[SplitName, Share] | None = None
    """Shares that add up to 1. By default 0.8, 0.1 and 0.1."""
    seed: NonNegativeInt = 42
    """Decides each row's split, and the order of rows in a shard."""
    near_copies: Literal["set_aside", "keep"] = "set_aside"
    """What happens to a near copy of an earlier row of another split."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.ratios is not None and not math.isclose(total := sum(self.ratios.values()), 1):
            raise ValueError(f"ratios add up to {total:g}; they must add up to 1")
        if self.ratios is not None and not self.ratios.get("train"):
            raise ValueError("ratios must give train a share")
        return self


def _folder_or_hub_name(name: str, info: ValidationInfo) -> str:
    folder = from_spec_folder(name, info)
    return folder if name.startswith((".", "~")) or os.path.isdir(folder) else name


class Tokenizer(Section):
    name: Annotated[Name, AfterValidator(_folder_or_hub_name)]
    """A name on the Hugging Face Hub, or a folder."""
    revision: Name | None = None
    """A branch, tag or commit on the Hub."""
    max_length: PositiveInt | None = None
    """Tokens in a row, special ones included. By default the model's own limit."""
    parse_special_tokens: bool = False
    """Let content that spells `[SEP]` or `</s>` become that token."""
    num_proc: Annotated[PositiveInt | None, BeforeValidator(lambda given: None if given == "auto" else given)] = None
    """Worker processes for cleaning and tokenizing, or `auto` for one per core."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes the GPUs where there are any and the input repays starting them."""


class Gates(Section):
    max_rejected: Share = 0.05
    """The share of new records that may be malformed or unusable."""


class Output(Section):
    uri: Location
    """The dataset's folder or S3 prefix."""
    format: Literal["parquet", "arrow"] = "parquet"
    """The shards' file format."""
    keep: OneOrMore[Name] = []
    """Source columns to carry along, as text."""

    @model_validator(mode="after")
    def _no_clash(self) -> Self:
        if clashes := [name for name in self.keep if name in SHARD_COLUMNS or self.keep.count(name) > 1]:
            raise ValueError(f"shards would have two columns named {clashes[0]!r}; take it out of keep")
        return self


class Airflow(Section):
    conn_id: Name | None = None
    """An Airflow AWS connection for S3. By default boto3's standard chain."""
    gpu_pool: Name | None = None
    """The pool for tokenizing. By default `gpu` if the device is `cuda`, and otherwise Airflow's default."""
    gpu_queue: Name | None = None
    """The Celery queue for tokenizing, with the same default."""
    retries: NonNegativeInt = 3
    """Further tries of a task after a passing fault."""
    timeout_minutes: Annotated[float, Field(gt=0)] = 360
    """How long one task may run."""
    max_tasks: Annotated[int, Field(ge=1, le=1024)] = 32
    """The most mapped tasks that a stage is spread over."""
    task_mb: Annotated[float, Field(gt=0)] = 1000
    """Megabytes of input that are worth a task of their own."""


class Spec(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=200)]
    """Names the DAG and its Asset."""
    schedule: Name | None = "0 2 * * *"
    """A cron line, in UTC, or `null` for manual runs only. A run builds the day before the one it starts on."""
    source: Source
    task: Task
    clean: Clean = Field(default_factory=Clean)
    split: Split = Field(default_factory=Split)
    tokenizer: Tokenizer
    gates: Gates = Field(default_factory=Gates)
    output: Output
    airflow: Airflow = Field(default_factory=Airflow)
