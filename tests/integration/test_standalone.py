from datetime import UTC, datetime, timedelta

from tests.support.airflow_home import AirflowHome
from tests.support.project import Project, make_rows


def test_the_scheduler_builds_the_day_that_just_ended(tmp_path, bucket):
    today = datetime.now(UTC).date()
    by_dag, by_hand = (
        Project(tmp_path / name, f"{bucket}/raw", f"{bucket}/{name}").daily() for name in ("dag", "hand")
    )
    for age in (0, 1, 2):
        by_dag.write(f"dt={today - timedelta(age)}/part.csv", make_rows(100, age))
    home = AirflowHome(tmp_path / "airflow")
    home.add(by_dag.set(schedule="0 0 * * *", tokenizer={"num_proc": 2}), "nightly")
    with home.start("standalone"):
        home.unpause("nightly")
        (run,) = home.finished_runs("nightly")
        assert (run["run_type"], run["state"]) == ("scheduled", "success")
        (event,) = home.events("nightly")

    version = by_dag.version()
    assert (version.manifest.data_date, version.manifest.rows.read) == (today - timedelta(1), 200)
    assert (event["extra"]["version"], event["extra"]["class_weights"]) == (version.id, version.class_weights())
    assert "select: 200 rows" in home.logs("nightly", "select")
    assert by_hand.command("build", by_hand.spec_path(), "--date", today - timedelta(1)).returncode == 0
    assert by_hand.shards() == by_dag.shards()
