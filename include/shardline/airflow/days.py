"""Which day an Airflow run builds."""

from datetime import UTC, date, datetime, timedelta

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException


def day_of_run(context: Context, dated: bool) -> date | None:
    """The data date, or None for every day present."""
    run_type = context["dag_run"].run_type
    if not dated:
        if run_type == "backfill":
            raise AirflowFailException(
                "This source has no {date}, so it has no history to backfill. Trigger a single run instead."
            )
        return None
    if run_type in ("scheduled", "backfill") and (end := context.get("data_interval_end")):
        return end.astimezone(UTC).date() - timedelta(days=1)
    # The interval of a manual run ends at its logical date instead of starting there, so it would be a day off.
    logical = context.get("logical_date")
    day = logical.astimezone(UTC).date() if logical else None
    return None if day == datetime.now(UTC).date() else day
