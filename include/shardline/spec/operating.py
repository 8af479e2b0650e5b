"""The `gates` and `airflow` sections: how builds are judged and run."""

from datetime import UTC, date, tzinfo
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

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
    """The share of new rows that would need another label to match recent days, beyond chance."""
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
    """The share of usable rows that may be set aside as `over_max_length`, `special_token`, `near_copy` or `leak`."""
    max_split_skew: Factor | None = 2
    """The factor by which a split's share may differ from its ratio, beyond chance."""
    max_spelled: Share | None = 0.5
    """The share of rows that may spell a special token which is then encoded as letters."""
    waive: list[Waiver] = []


class Retention(Section):
    keep: PositiveInt = 10
    """This many of the newest versions are kept, besides `latest` and pinned ones."""
    keep_days: NonNegativeInt = 30
    """So are all that were built in this many days."""


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone; write one such as Asia/Tokyo") from None


class Airflow(Section):
    timezone: Annotated[Name, AfterValidator(_known_zone)] | None = None
    """The zone of the schedule and of the days, such as `Asia/Tokyo`. By default UTC, or that of your own DAG."""
    conn_id: Name | None = None
    """An Airflow AWS connection for S3. By default boto3's standard chain."""
    wait_minutes: Annotated[float, Field(ge=0)] = 360
    """How long a scheduled run waits for its day's files before it fails. 0 builds with whatever is there."""
    wait_for_success: bool = False
    """Wait for the day's `_SUCCESS` marker too."""
    poll_seconds: Annotated[float, Field(gt=0)] = 300
    """How often to look."""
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
    gc: Retention | None = None

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else UTC
