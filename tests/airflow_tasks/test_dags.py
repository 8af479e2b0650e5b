"""Real Airflow with no servers. tests/integration has the scheduler and the executors."""

import json
import os
import textwrap

import psutil
import pytest

from shardline.catalog.leases import Lease
from shardline.storage import open_store
from tests.support.airflow_home import AirflowHome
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
    home = AirflowHome(tmp_path_factory.mktemp("airflow"))
    home.command("db", "migrate")
    return home


def evaluate(home, code, **settings):
    """The variable `result` of some code run beside Airflow, and all that was printed."""
    code = textwrap.dedent(code) + "\nimport json; print('\\nRESULT', json.dumps(result))"
    output = home.command("-c", code, program="python", **settings)
    return json.loads(output.partition("\nRESULT ")[2].splitlines()[0]), output


def run_dag(home, dag, day=None, **settings):
    tasks, output = evaluate(home, RUN.format(dag=dag, day=day and f"datetime(2026, 1, {day}, tzinfo=UTC)"), **settings)
    return sorted(map(tuple, tasks)), output


def own_dag(home, project, name, arguments):
    """Settings for a DAG file of the user's own, around the task group."""
    (folder := project.folder / "dags").mkdir()
    (folder / "own.py").write_text(
        "from datetime import timedelta\n"
        "from airflow.sdk import DAG\n"
        "from shardline.airflow import dataset_task_group\n"
        f"with DAG({name!r}):\n    dataset_task_group({str(project.spec_path())!r}, 'data', {arguments})\n"
    )
    return {"AIRFLOW__CORE__DAGS_FOLDER": str(folder)}


def test_parsing_is_light_offline_and_survives_a_broken_spec(home, project):
    specs = project.folder / "specs"
    specs.mkdir()
    (specs / "good.yaml").write_text(project.spec_path().read_text())
    (specs / "broken.yaml").write_text("name: broken\nsorce: {}")
    (specs / "bad_cron.yaml").write_text(project.set(name="other", schedule="nightly").spec_path().read_text())
    code = f"""
        import runpy, sys
        import airflow.sdk
        before, connections = set(sys.modules), []
        sys.addaudithook(lambda event, _: event == "socket.connect" and connections.append(event))
        found = runpy.run_path({str(ROOT / "dags/datasets_from_specs.py")!r})
        dags = {{k: [v.task_ids, v.description] for k, v in found.items() if isinstance(v, airflow.sdk.DAG)}}
        result = [dags, connections, sorted(set(sys.modules) - before)]
    """
    (dags, connections, imported), _ = evaluate(home, code, SHARDLINE_SPECS=str(specs))
    assert {"plan", "clean", "select", "tokenize", "check", "publish"} < set(dags["example"][0])
    assert "the nearest is 'source'" in dags["broken"][1]
    assert "not a cron line" in dags["other"][1]
    assert not connections
    assert not {"numpy", "pandas", "pyarrow", "numba", "datasets", "transformers", "boto3"} & set(imported)


def test_the_dag_gives_the_shards_of_the_command_line_through_a_connection(home, tmp_path, bucket, s3_endpoint):
    by_dag, by_hand = (
        Project(tmp_path / name, f"{bucket}/raw", f"{bucket}/{name}").daily() for name in ("dag", "hand")
    )
    for day in (1, 2, 3):
        by_dag.write_day(day, make_rows(100, day))
    home.add(by_dag.set(airflow={"conn_id": "lake", "task_mb": 0.001}), "nightly")
    connection = {"conn_type": "aws", "login": "key", "password": "s3cr3t", "extra": {"endpoint_url": s3_endpoint}}
    tasks, output = run_dag(home, "nightly", 2, AIRFLOW_CONN_LAKE=json.dumps(connection))
    assert [name for name, _, _ in tasks].count("clean") == [name for name, _, _ in tasks].count("tokenize") == 2
    assert {state for _, state, _ in tasks} == {"success"}
    assert "select: 200 rows" in output
    assert "s3cr3t" not in output
    by_hand.build(2)
    assert by_dag.shards() == by_hand.shards()

    tasks, _ = run_dag(home, "nightly", 2, AIRFLOW_CONN_LAKE=json.dumps(connection))
    assert {name for name, state, _ in tasks if state != "success"} == {"clean", "tokenize", "announce"}
    assert {state for _, state, _ in tasks} == {"success", "skipped"}


def test_bad_data_fails_at_once(home, project):
    home.add(project.write("a.csv", "body,label\nhello,x\n"), "bad_data")
    tasks, output = run_dag(home, "bad_data")
    assert ("clean", "failed", 1) in tasks
    assert "a.csv has no column 'text'" in output


def test_a_passing_fault_is_retried(home, project):
    project.write("a.csv", make_rows(20)).set(output={"uri": "s3://unreachable/out"})
    settings = own_dag(home, project, "passing", "retries=1, retry_delay=timedelta(0), retry_exponential_backoff=0")
    tasks, output = run_dag(home, "passing", **settings)
    assert ("data.plan", "failed", 2) in tasks
    assert "Check the network" in output


def test_a_timeout_ends_the_child(home, project):
    os.makedirs(project.out)
    os.mkfifo(f"{project.out}/latest.json")  # reading it never returns
    project.write("a.csv", make_rows(20))
    settings = own_dag(home, project, "slow", "retries=0, execution_timeout=timedelta(seconds=3)")
    tasks, _ = run_dag(home, "slow", **settings)
    assert ("data.plan", "failed", 1) in tasks

    def children():
        commands = (" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
        return [command for command in commands if str(project.folder) in command]

    assert wait_for(lambda: not children(), "the child to end", 10)


def test_the_example_that_trains_on_updates_parses(home):
    code = f"""
        import runpy
        made = runpy.run_path({str(ROOT / "examples/train_on_update.py")!r})
        dag = made["train_on_update"]()
        result = [dag.task_ids, made["TICKETS"].name in repr(dag.timetable)]
    """
    assert evaluate(home, code)[0] == [["train"], True]


def test_a_gc_that_is_put_off_skips_nothing(home, project):
    project.write("a.csv", make_rows(20)).set(name="put_off", airflow={"gc": {"keep": 1}})
    with Lease(open_store(project.out), "build", "another").held():
        tasks, _ = run_dag(home, "put_off", **own_dag(home, project, "put_off", "retries=0"))
    assert ("data.gc", "success", 1) in tasks
    assert {state for _, state, _ in tasks} == {"success"}
