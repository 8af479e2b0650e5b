"""A schedule whose logical dates are the days that it builds."""

from datetime import date, datetime, time, timedelta
from typing import Any, override

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.timetables.trigger import CronTriggerTimetable

_DAY = timedelta(days=1)
_NOON = time(12)


class DataDays(Timetable):
    """Runs by a cron line, each time for the day before. A backfill has one run for each day, whatever the line says.

    The logical date is noon of that day. The backfill dialog sends the instants at which its days begin and end in the
    browser's zone, and those hold the right noons from any zone within 11 hours.
    """

    def __init__(self, cron: str, timezone: str = "UTC") -> None:
        self.cron, self.timezone = cron, pendulum.Timezone(timezone)
        self._ticks = CronTriggerTimetable(cron, timezone=self.timezone, run_immediately=True)
        self.description = f"{self._ticks.description} ({timezone}), for the day before"

    @property
    @override
    def summary(self) -> str:
        return self.cron

    @override
    def serialize(self) -> dict[str, Any]:
        return {"cron": self.cron, "timezone": self.timezone.name}

    @classmethod
    @override
    def deserialize(cls, data: dict[str, Any]) -> DataDays:
        return cls(**data)

    @override
    def validate(self) -> None:
        self._ticks.validate()

    @override
    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    @override
    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last, (earliest, latest, catchup) = last_automated_data_interval, restriction
        first_day = earliest and self._day_of(earliest) + _DAY * (earliest > self._at(self._day_of(earliest), _NOON))
        if first_day and latest and catchup:  # as a backfill asks
            day = max(first_day, self._day_of(last.end)) if last else first_day
            tick = self._first_tick(day + _DAY)
            due = tick if self._day_of(tick) == day + _DAY else self._at(day + _DAY)
            start = self._at(day, _NOON)
        else:
            due = self._tick(last, self._at(first_day + _DAY) if first_day else None, catchup)
            today = self._day_of(due)
            # No two runs may share a logical date, so a day's later ones are a second past noon for each minute.
            start = self._at(today - _DAY, _NOON).add(seconds=(due - self._first_tick(today)).total_seconds() / 60)
            # A manual run may have it, or one from before the schedule changed. Airflow would drop this one.
            if last and start <= last.start and self._day_of(start) == self._day_of(last.start):
                start = last.start.add(seconds=1)
        return None if latest and start > latest else DagRunInfo.interval(start, due)

    def _tick(self, last: DataInterval | None, earliest: pendulum.DateTime | None, catchup: bool) -> pendulum.DateTime:
        restriction = TimeRestriction(earliest, None, catchup)
        info = self._ticks.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        assert info
        return info.run_after

    def _first_tick(self, day: date) -> pendulum.DateTime:
        return self._tick(None, self._at(day), catchup=True)

    def _day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.timezone).date()

    def _at(self, day: date, clock: time = time.min) -> pendulum.DateTime:
        return pendulum.datetime(day.year, day.month, day.day, clock.hour, tz=self.timezone).in_timezone("UTC")
