"""The `split` and `balance` sections."""

import math
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from shardline.spec.base import Location, Name, OneOrMore, Section, Share, SplitName


class Decontaminate(Section):
    uri: Annotated[OneOrMore[Location], Field(min_length=1)]
    """Evaluation files. Training rows that share an n-gram with them, or hold a shorter question, are set aside."""
    columns: OneOrMore[Name] = []
    """Their text columns. By default those of the task."""
    words: Annotated[int, Field(ge=2, le=100)] = 13
    """The length of the n-grams."""


class Split(Section):
    ratios: dict[SplitName, Share] | None = None
    """Shares that add up to 1: by default 0.8, 0.1 and 0.1. With ready-made or dated splits, they divide train."""
    seed: NonNegativeInt = 42
    """Decides each row's split, and the order of rows in a shard."""
    near_copies: Literal["set_aside", "keep"] = "set_aside"
    """What happens to a near copy of an earlier row of another split."""
    group_by: Name | None = None
    """A column whose equal values stay in one split. For pairs, by default the first text."""
    stratify: bool = False
    """Give every class exactly the shares of `ratios`. For one-off sources only."""
    from_date: dict[Literal["validation", "test"], date] = {}
    """The first day of validation and of test. Earlier rows are for training."""
    date_column: Name | None = None
    """A column that starts with YYYY-MM-DD, for `from_date`. By default the day of the file."""
    decontaminate: Decontaminate | None = None
    resplit_after: Name | None = None
    """Consent to move rows between splits: the id of the last version with the old splits."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.ratios is not None and not math.isclose(total := sum(self.ratios.values()), 1):
            raise ValueError(f"ratios add up to {total:g}; they must add up to 1")
        if self.ratios is not None and not self.ratios.get("train"):
            raise ValueError("ratios must give train a share")
        if self.from_date.get("validation", date.min) >= self.from_date.get("test", date.max):
            raise ValueError("from_date must start validation before test")
        if self.date_column and not self.from_date:
            raise ValueError("date_column needs from_date")
        if self.stratify and (self.group_by or self.from_date):
            raise ValueError("stratify places rows one by one, so it cannot go with group_by or from_date")
        return self


class Balance(Section):
    weights: Literal["balanced", "sqrt", "effective", "none"] = "balanced"
    """Class weights go inversely with the count, its square root, or the effective number of samples."""
    beta: Annotated[float, Field(gt=0, lt=1)] = 0.999
    """For `effective`: the nearer to 1, the nearer to `balanced`."""
    max_weight: Annotated[float, Field(gt=0)] | None = None
    """A cap on every weight."""
    resample: Literal["none", "over", "under"] = "none"
    """Repeat the rows of small classes, or leave out rows of large ones, when train is loaded."""
    resample_ratio: Annotated[float, Field(gt=0, le=1)] = 1
    """The smallest class over the largest, after resampling."""
