"""How far the clocks of the machines that share a dataset may differ."""

from datetime import UTC, date, datetime, timedelta

CLOCK_SKEW = timedelta(minutes=5)


def today_anywhere(now: datetime) -> date:
    return (now + timedelta(hours=14)).date()


def is_future(moment: datetime) -> bool:
    return moment > datetime.now(UTC) + CLOCK_SKEW
