"""Which day an Airflow run builds."""

from datetime import date, timedelta, tzinfo

from airflow.sdk import Context

from shardline.errors import SpecError

DATA_DATE = "data_date"
"""The key of a manual run's conf."""
_MORE_THAN_A_NIGHT = timedelta(hours=40)
"""A run of a longer interval, such as a week, builds up to its last day."""


def day_of_run(context: Context, dated: bool, zone: tzinfo) -> date | None:
    """The data date, or None for every day present."""
    run = context["dag_run"]
    if asked := (run.conf or {}).get(DATA_DATE):
        if run.run_type == "backfill":
            raise SpecError(f"A backfill builds the days of its range. Start it again with {DATA_DATE} left empty.")
        try:
            return date.fromisoformat(str(asked))
        except ValueError:
            raise SpecError(f"{DATA_DATE} is {asked!r}. Start a new run with a day such as 2026-12-03.") from None
    if not dated:
        if run.run_type == "backfill":
            raise SpecError(
                "This source has no {date}, so it has no history to backfill. Trigger a single run instead."
            )
        return None
    logical, end = context.get("logical_date"), context.get("data_interval_end")
    day = logical.astimezone(zone).date() if logical else None
    if run.run_type == "backfill" and logical and not (end and end - logical > _MORE_THAN_A_NIGHT):
        return day
    if run.run_type in ("scheduled", "backfill") and end:
        return end.astimezone(zone).date() - timedelta(days=1)
    return None if day == run.run_after.astimezone(zone).date() else day
