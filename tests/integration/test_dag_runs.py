"""Real Airflow with no servers. test_standalone.py and test_cluster.py have the scheduler and the executors."""

import json
import os

import psutil
import pytest

from shardline.catalog.leases import Lease
from shardline.storage import open_store
from tests.support.airflow_home import AirflowHome
from tests.support.airflow_python import airflow_python
from tests.support.project import ROOT, Project, make_rows
from tests.support.servers import wait_for

RUN = """
from datetime import UTC, datetime
from airflow.dag_processing.dagbag import DagBag
run = DagBag().dags[{dag!r}].test(logical_date={day})
result = [[ti.task_id, ti.state, ti.try_number] for ti in run.get_task_instances() if "catch_up" not in ti.task_id]
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    dags = (ROOT / "dags").copy(folder / "dags")
    home = AirflowHome(folder, AIRFLOW__CORE__DAGS_FOLDER=str(dags), AWS_SECRET_ACCESS_KEY="not the connection's")
    home.migrate()
    with airflow_python(home) as home.evaluate:
        yield home


def run_dag(home, dag, day=None, **settings):
    tasks, output = home.evaluate(RUN.format(dag=dag, day=day and f"datetime(2026, 1, {day}, tzinfo=UTC)"), **settings)
    return sorted(map(tuple, tasks)), output


def run_own_dag(home, project, name, arguments, **settings):
    """Of a DAG file of the user's own, around the task group."""
    (home.folder / f"dags/{name}.py").write_text(
        "from datetime import timedelta\n"
        "from airflow.sdk import DAG\n"
        "from shardline.airflow import dataset_task_group\n"
        f"with DAG({name!r}):\n    dataset_task_group({str(project.spec_path())!r}, 'data', {arguments})\n"
    )
    return run_dag(home, name, **settings)


def test_the_dag_gives_the_shards_of_the_command_line_through_a_connection(home, tmp_path, bucket, s3_endpoint):
    by_dag, by_hand = (
        Project(tmp_path / name, f"{bucket}/raw", f"{bucket}/{name}").daily() for name in ("dag", "hand")
    )
    for day in (1, 2, 3):
        by_dag.write_day(day, make_rows(100, day))
    home.add(by_dag.set(airflow={"conn_id": "lake", "task_mb": 0.001}), "nightly")
    key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    connection = {"conn_type": "aws", "login": key, "password": secret, "extra": {"endpoint_url": s3_endpoint}}
    tasks, output = run_dag(home, "nightly", 2, AIRFLOW_CONN_LAKE=json.dumps(connection))
    assert [name for name, _, _ in tasks].count("clean") == [name for name, _, _ in tasks].count("tokenize") == 2
    assert {state for _, state, _ in tasks} == {"success"}
    assert "select: 200 rows" in output
    assert secret not in output
    by_hand.build(2)
    assert by_dag.shards() == by_hand.shards()

    tasks, _ = run_dag(home, "nightly", 2, AIRFLOW_CONN_LAKE=json.dumps(connection))
    assert {name for name, state, _ in tasks if state != "success"} == {"clean", "tokenize", "announce"}
    assert {state for _, state, _ in tasks} == {"success", "skipped"}


def test_bad_data_fails_at_once(home, project):
    home.add(project.write("a.csv", "body,label\nhello,x\n"), "bad_data")
    tasks, output = run_dag(home, "bad_data")
    assert ("select", "failed", 1) in tasks
    assert "a.csv has no column 'text'" in output


def test_a_passing_fault_is_retried(home, project):
    project.write("a.csv", make_rows(20)).set(output={"uri": "s3://unreachable/out"})
    arguments = "retries=1, retry_delay=timedelta(0), retry_exponential_backoff=0"
    tasks, output = run_own_dag(home, project, "passing", arguments)
    assert ("data.plan", "failed", 2) in tasks
    assert "Check the network" in output


def test_a_timeout_ends_the_child(home, project):
    os.makedirs(project.out)
    os.mkfifo(f"{project.out}/latest.json")  # reading it never returns
    project.write("a.csv", make_rows(20))
    tasks, _ = run_own_dag(home, project, "slow", "retries=0, execution_timeout=timedelta(seconds=3)")
    assert ("data.plan", "failed", 1) in tasks

    def children():
        commands = (" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
        return [command for command in commands if str(project.folder) in command]

    assert wait_for(lambda: not children(), "the child to end", 10)


def test_a_gc_that_is_put_off_skips_nothing(home, project):
    project.write("a.csv", make_rows(20)).set(name="put_off", airflow={"gc": {"keep": 1}})
    with Lease(open_store(project.out), "build", "another").held():
        tasks, _ = run_own_dag(home, project, "put_off", "retries=0")
    assert ("data.gc", "success", 1) in tasks
    others = {name: state for name, state, _ in tasks if state != "success"}
    assert others == {"data.clean": "skipped", "data.tokenize": "skipped"}  # too small for tasks of their own
    assert project.version().manifest.rows.kept == 20
