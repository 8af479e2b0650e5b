"""The `gates` section."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from shardline.spec.base import Name, Section, Share

GateName = Literal[
    "max_rejected",
    "min_volume",
    "max_volume",
    "max_missing_days",
    "max_label_drift",
    "max_new_labels",
    "max_length_drift",
    "max_truncated",
    "max_unknown",
    "max_rows_lost",
    "max_set_aside",
    "max_split_skew",
    "max_spelled",
]
Factor = Annotated[float, Field(ge=1)]


class Waiver(Section):
    gate: GateName
    """The gate that failed."""
    day: date
    """The day that it failed for, as its message gives it."""
    reason: Name
    """Recorded in the manifest."""


class Gates(Section):
    max_rejected: Share | None = 0.05
    """The share of a day's new records that may be malformed or unusable. `null` turns any gate off."""
    min_volume: Share | None = 0.1
    """A day's records, as a share of the median of recent days."""
    max_volume: Factor | None = 10
    """The same, as a multiple."""
    max_missing_days: NonNegativeInt | None = 3
    """Days in a row with no files, for a source that has been daily."""
    max_label_drift: Share | None = 0.4
    """The share of new rows that would need another label or value to match recent days, beyond chance."""
    max_new_labels: NonNegativeInt | None = 20
    """Classes that one build may add to a published dataset, beyond those that chance brings."""
    max_length_drift: Factor | None = 3
    """The factor by which the mean length in tokens may differ from recent days."""
    max_truncated: Share | None = None
    """The share of new rows that may reach `max_length`."""
    max_unknown: Share | None = 0.1
    """The share of new tokens that may be the unknown token."""
    max_rows_lost: Share | None = 0.2
    """The share of the rows of `latest` that may be gone, other than by window, date, exclusion or a dropped day."""
    max_set_aside: Share | None = 0.2
    """The share of usable rows that may be set aside as `over_max_length`, `special_token`, `near_copy` or `leak`.

    `clean.quality` may set aside 90%, or this share if it is higher.
    """
    max_split_skew: Factor | None = 2
    """The factor by which a split's share may differ from its ratio, beyond chance."""
    max_spelled: Share | None = 0.5
    """The share of rows that may spell a special token which is then encoded as letters."""
    waive: list[Waiver] = []
