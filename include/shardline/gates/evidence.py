"""What a gate is shown, and what it answers."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

ENOUGH_ROWS = 100
ENOUGH_TO_COMPARE = 80
"""So that a day of 100 records is judged even if some are set aside."""


@dataclass
class Tally:
    records: int = 0
    classes: Counter[str] = field(default_factory=Counter)
    examples: int = 0
    tokens: int = 0
    squares: int = 0
    """Of the examples' lengths."""
    unknown: int = 0
    truncated: int = 0
    too_long: int = 0
    known_by_side: Counter[str] = field(default_factory=Counter)
    unknown_by_side: Counter[str] = field(default_factory=Counter)


class NewLabels(NamedTuple):
    labels: list[str]
    rows: int
    """All the build's new rows, or their labels where a row has several."""
    published: list[str]
    published_sizes: list[int]


class Values(NamedTuple):
    """Rows by the number that they are labelled with."""

    new: Counter[float]
    recent: Counter[float]
    doubtful_rows: float
    """How many of `new` may be counted wrongly."""


@dataclass
class Evidence:
    """One day's input that the published version lacks. All of an undated source counts as the day of the build."""

    day: date
    new: Tally = field(default_factory=Tally)
    faulty: int = 0
    """New records that are malformed or unusable."""
    examples_of_faults: str = ""
    day_records: int | None = None
    """The whole day's records, old and new."""
    dated: bool = True
    complete: bool = True
    """The day is over."""
    recent: list[Tally] = field(default_factory=list)
    """The published days just before it."""
    missing_days: int | None = None
    """The days with no files that end at or just before it, if the source has been daily."""
    new_labels: NewLabels | None = None
    """For the whole build, on its last day."""
    values: Values | None = None


class Finding(NamedTuple):
    passes: bool
    text: str
    shares: Mapping[str, float] = {}
    """The size of each fault that would outlast its night."""


Gate = Callable[[Evidence, float], Finding | None]
"""Given its limit. None means that there is too little to judge."""


def exceeds(count: int, total: int, limit: float) -> bool:
    """Whether a share is over its limit. Among few rows, only if it is too far over to be chance."""
    slack = 0 if total >= ENOUGH_ROWS else 3 * math.sqrt(total * limit * (1 - limit)) + (limit > 0)
    return count > total * limit + slack
