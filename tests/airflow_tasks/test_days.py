"""Which days Airflow's own scheduling gives, for the instants that its dialogs send."""

from datetime import UTC, date, datetime, time, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pendulum
import pytest
from airflow.sdk import DAG, CronDataIntervalTimetable
from airflow.serialization.serialized_objects import DagSerialization
from airflow.timetables.base import DagRunInfo

from shardline.airflow import DataDays, dataset_dag, dataset_task_group
from shardline.airflow.days import day_of_run
from shardline.airflow.notes import with_days
from shardline.errors import SpecError

TOKYO = "Asia/Tokyo"


def scheduled(dag):
    return DagSerialization.from_dict(DagSerialization.to_dict(dag))


def day_built(dag, run_type, logical=None, end=None, triggered=None, **conf):
    (plan,) = [task for task in dag.tasks if task.task_id.endswith("plan")]
    context = {
        "dag_run": SimpleNamespace(run_type=run_type, conf=conf, run_after=triggered or datetime.now(UTC)),
        "logical_date": logical,
        "data_interval_end": end,
    }
    return day_of_run(context, plan.dated, ZoneInfo(str(plan.zone)))


def backfilled(dag, first, last, browser):
    picked = datetime.combine(first, time.min, ZoneInfo(browser)), datetime.combine(last, time.max, ZoneInfo(browser))
    runs = scheduled(dag).iter_dagrun_infos_between(*picked)
    return [day_built(dag, "backfill", run.logical_date, run.data_interval.end) for run in runs]


@pytest.mark.parametrize("cron", ["0 2 * * *", "0 0 * * *", "30 23 * * *", "0 */6 * * *", "0 2 * * MON"])
@pytest.mark.parametrize(
    ("zone", "browsers"),
    [
        (None, ["UTC", "America/Los_Angeles", TOKYO, "Pacific/Pago_Pago", "Pacific/Noumea"]),
        (TOKYO, ["UTC", TOKYO, "Pacific/Kiritimati"]),
        ("America/New_York", ["UTC", "Pacific/Honolulu"]),
    ],
)
def test_the_days_picked_are_the_days_built(project, cron, zone, browsers):
    dag = dataset_dag(project.daily().set(schedule=cron, airflow={"timezone": zone}).spec_path())
    for first in date(2026, 12, 1), date(2026, 3, 7), date(2026, 10, 31):  # clocks change in the last two
        days = [first + timedelta(number) for number in range(3)]
        assert [backfilled(dag, days[0], days[-1], browser) for browser in browsers] == [days] * len(browsers)


@pytest.mark.parametrize(
    ("cron", "due_and_day"),
    [
        ("0 2 * * *", [("12-02 02:00", 1), ("12-03 02:00", 2)]),
        ("0 */12 * * *", [("12-02 00:00", 1), ("12-02 12:00", 1), ("12-03 00:00", 2)]),
        ("0 2 * * MON", [("12-07 02:00", 6), ("12-14 02:00", 13)]),
    ],
)
def test_a_night_builds_the_day_before_in_the_specs_zone(project, cron, due_and_day):
    path = project.daily().set(schedule=cron, airflow={"timezone": TOKYO}).spec_path()
    dag, runs = dataset_dag(path, catchup=True, start_date=pendulum.datetime(2026, 12, 1, tz=TOKYO)), [None]
    for due, day in due_and_day:
        runs.append(run := scheduled(dag).next_dagrun_info(last_automated_run_info=runs[-1]))
        assert f"{run.run_after.in_timezone(TOKYO):%m-%d %H:%M}" == due
        assert day_built(dag, "scheduled", *run.data_interval) == date(2026, 12, day)
    assert len({run.logical_date for run in runs[1:]}) == len(due_and_day)


def test_a_night_whose_logical_date_is_taken_gets_the_next(project):
    dag = dataset_dag(
        project.daily().set(schedule="0 5 * * *").spec_path(), catchup=True, start_date=datetime(2026, 1, 1)
    )
    noon, due = pendulum.datetime(2026, 12, 1, 12), pendulum.datetime(2026, 12, 2, 5)
    by_hand, by_an_earlier_schedule = DagRunInfo.exact(noon), DagRunInfo.interval(noon, due.subtract(hours=3))
    for last in by_hand, by_an_earlier_schedule:
        run = scheduled(dag).next_dagrun_info(last_automated_run_info=last)
        assert (run.logical_date, run.run_after) == (noon.add(seconds=1), due)


def test_no_night_is_repeated_after_one_with_a_plain_data_interval(project):
    midnight = pendulum.today("UTC")
    dag = dataset_dag(project.daily().set(schedule="0 0 * * *").spec_path())
    last = DagRunInfo.interval(midnight.subtract(days=1), midnight)
    assert scheduled(dag).next_dagrun_info(last_automated_run_info=last).run_after == midnight.add(days=1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"schedule": "0 2 * * *", "start_date": pendulum.datetime(2026, 1, 1, tz=TOKYO)},
        {"schedule": CronDataIntervalTimetable("0 2 * * *", timezone=TOKYO)},
        {"schedule": DataDays("0 2 * * *", TOKYO)},
    ],
)
def test_a_group_goes_by_its_dags_zone(project, arguments):
    with DAG("own", **arguments) as dag:
        dataset_task_group(project.daily().spec_path())
    eighth, night = date(2026, 12, 8), pendulum.datetime(2026, 12, 9, 2, tz=TOKYO).in_timezone("UTC")
    assert backfilled(dag, eighth, eighth, TOKYO) == [eighth]
    assert day_built(dag, "scheduled", night, night) == eighth
    assert day_built(dag, "manual", datetime(2026, 12, 7, 20, tzinfo=UTC)) == eighth


def test_a_single_run_may_name_its_day(project):
    dag = dataset_dag(project.daily().spec_path())
    assert day_built(dag, "manual", datetime.now(UTC), data_date=None) is None
    assert day_built(dag, "manual", datetime.now(UTC), data_date="2026-12-08") == date(2026, 12, 8)
    with pytest.raises(SpecError, match="left empty"):
        day_built(dag, "backfill", data_date="2026-12-08")


def test_a_run_triggered_for_every_day_present_is_still_that_when_cleared_later(project):
    triggered = datetime(2026, 12, 8, 15, tzinfo=UTC)
    assert day_built(dataset_dag(project.daily().spec_path()), "manual", triggered, triggered=triggered) is None


def test_a_note_keeps_what_people_wrote():
    note = with_days("Mended the export", {"2026-12-08", "2026-12-07"})
    assert note == "Data date: 2026-12-07, 2026-12-08\n\nMended the export"
    assert with_days(note, {"2026-12-09"}) == "Data date: 2026-12-09\n\nMended the export"
    assert with_days("x" * 990, {"2026-12-09"}) == "x" * 990
