"""The `airflow` section."""

from datetime import UTC, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from shardline.spec.base import Name, Section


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
