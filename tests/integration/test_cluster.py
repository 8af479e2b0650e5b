"""The topology of docker-compose.yaml as plain processes. The workers share nothing but S3 and the spec files."""

import json
import os
import shutil
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil
import pytest

from shardline.catalog.history import manifests, roll_back
from shardline.storage import open_store
from tests.support import servers
from tests.support.airflow_home import PASSWORD, AirflowHome
from tests.support.browser import chromium, log_in, start_backfill
from tests.support.project import ROOT, Project, make_rows
from tests.support.servers import wait_for

YESTERDAY = datetime.now(UTC).date() - timedelta(1)
DAGS = """\
from datetime import timedelta
from shardline.airflow import dataset_dags

globals().update(dataset_dags({specs!r}, default_args={{"retry_delay": timedelta(0)}}))
"""
HANGS_ONCE = """\
import os, pathlib, time
def hang(rows):
    marker = pathlib.Path(__file__).with_name("hanging")
    if not marker.exists():
        marker.write_text(str(os.getpid()))
        time.sleep(600)
    return rows
"""


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    """By DAG. All are made before Airflow starts, so that it parses them at once."""
    folder = tmp_path_factory.mktemp("projects")
    names = ["backfilled", "waiting", "starved", "on_gpu", "no_pool", "undated", "killed"]
    made = {
        name: Project(folder / name, f"s3://raw/{name}", f"s3://datasets/{name}").set(schedule=None) for name in names
    }
    nightly = {"schedule": "0 0 * * *"}
    made["backfilled"].daily().set(**nightly, airflow={"wait_minutes": 0, "task_mb": 0.001})
    made["waiting"].daily().set(**nightly, airflow={"poll_seconds": 2, "wait_for_success": True, "gc": {"keep": 1}})
    made["starved"].daily().set(**nightly, airflow={"poll_seconds": 1, "wait_minutes": 0.05})
    made["on_gpu"].set(tokenizer={"device": "cuda"})
    made["no_pool"].set(airflow={"gpu_pool": "absent", "gpu_queue": "idle"})
    made["undated"].set(**nightly)
    made["killed"].set(clean={"hooks": {"map": "hangs:hang", "folder": str(folder)}})
    (folder / "hangs.py").write_text(HANGS_ONCE)
    return made


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3_endpoint, projects):
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("AWS_ENDPOINT_URL", s3_endpoint)
        database = stack.enter_context(servers.postgres(folder))
        home = AirflowHome(
            folder,
            AIRFLOW__CORE__EXECUTOR="CeleryExecutor",
            AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=database,
            AIRFLOW__CELERY__BROKER_URL=stack.enter_context(servers.redis(folder)),
            AIRFLOW__CELERY__RESULT_BACKEND=f"db+{database}",
            AIRFLOW__CORE__AUTH_MANAGER="tests.support.auth_manager.GuestSeesOneDag",
            AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS="admin:admin,guest:viewer",
            PYTHONPATH=os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            AIRFLOW__CORE__DAGS_FOLDER=str(folder / "dags"),
            AIRFLOW__CELERY__SYNC_PARALLELISM="1",
            AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL="600",
            AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT="25",
            AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL="2",
        )
        (folder / "dags").mkdir()
        (folder / "dags/datasets.py").write_text(DAGS.format(specs=str(home.specs)))
        home.command(ROOT / "docker/initialize.py", ROOT / "include/sample", program="python")
        for name, project in projects.items():
            home.add(project, name)
        for part in ("api-server", "scheduler", "dag-processor", "triggerer"):
            stack.enter_context(home.start(part))
        home.workers = {}
        for name, queue in {"one": "default", "two": "default", "gpu": "gpu"}.items():
            for part in ("compiled", "tokenizers", "tables"):  # copies, to spare each a first compile
                if (shared := Path(os.environ["SHARDLINE_CACHE"], part)).exists():
                    shutil.copytree(shared, folder / name / "cache" / part, ignore=shutil.ignore_patterns(".draft-*"))
            shutil.copytree(folder / "config", folder / name / "config")
            own = {"SHARDLINE_CACHE": str(folder / name / "cache"), "AIRFLOW_HOME": str(folder / name)}
            own |= {"NUMBA_ENABLE_CUDASIM": "1"} if queue == "gpu" else {}
            arguments = "celery", "worker", "-q", queue, "-c", 1, "-H", f"{name}@localhost", "--skip-serve-logs"
            home.workers[name] = stack.enter_context(home.start(*arguments, name=name, **own))
        yield home


def workers_of(cluster, dag, task):
    return {
        path.parents[2].name
        for path in cluster.folder.glob(f"*/logs/dag_id={dag}/*")
        if list(path.glob(f"task_id={task}"))
    }


def test_backfills_from_browsers_on_each_side_of_utc(cluster, projects):
    project = projects["backfilled"]
    for day in (1, 2, 3):
        project.write_day(day, make_rows(50, day))
    cluster.unpause("backfilled")
    cluster.finished_runs("backfilled")
    latest = project.version().id

    def no_backfill_is_open():
        return all(each["completed_at"] for each in cluster.api("GET", "backfills?dag_id=backfilled")["backfills"])

    for zone, first, last in [("America/Los_Angeles", 1, 2), ("Asia/Tokyo", 3, 3)]:
        wait_for(no_backfill_is_open, "Airflow to see that the last backfill is over", every=1)
        with chromium(timezone_id=zone) as page:
            log_in(page, cluster)
            start_backfill(page, cluster, "backfilled", f"2026/01/0{first}", f"2026/01/0{last}")
            wait_for(lambda last=last: len(cluster.runs_of("backfilled")) > last, "the backfill's runs", every=1)
        runs = cluster.finished_runs("backfilled")

    expected = [("backfill", "success", f"Data date: 2026-01-0{day}") for day in (1, 2, 3)]
    assert [(run["run_type"], run["state"], run["note"]) for run in runs[1:]] == expected
    versions = [(each.data_date.isoformat(), each.rows.read) for each in manifests(open_store(project.out))]
    assert versions[1:] == [("2026-01-03", 150), ("2026-01-02", 100), ("2026-01-01", 50)]
    assert announced(cluster) == [latest] == [project.version().id]
    assert workers_of(cluster, "backfilled", "*") == {"one", "two"}


def announced(cluster):
    return [event["extra"]["version"] for event in cluster.events("backfilled")]


def test_consumers_hear_of_each_move_once_and_in_order(cluster, projects):
    """Goes on from the backfills."""
    project, (first,) = projects["backfilled"], announced(cluster)
    by_hand = project.write_day(4, make_rows(50, 4)).build().version
    cluster.api("POST", "dags/backfilled/clearTaskInstances", dry_run=False, only_failed=False, task_ids=["announce"])
    runs = cluster.finished_runs("backfilled", 4)
    states = [cluster.states("backfilled", run["dag_run_id"])["announce"] for run in runs]
    assert (announced(cluster), sorted(states)) == ([first, by_hand], ["skipped"] * 3 + ["success"])

    roll_back(open_store(project.out), first)
    cluster.trigger("backfilled", "2025-01-01T12:00:00Z")  # a day with no files
    assert cluster.finished_runs("backfilled", 5)[-1]["state"] == "failed"
    assert announced(cluster) == [first, by_hand, first]


def test_a_user_sees_nothing_of_a_dataset_without_access_to_its_dag(cluster, projects):
    version = projects["backfilled"].version().id
    token = httpx.post(f"{cluster.url}/auth/token", json={"username": "guest", "password": PASSWORD}, timeout=60)
    with httpx.Client(base_url=f"{cluster.url}/shardline", cookies={"_token": token.json()["access_token"]}) as guest:
        listed = guest.get("/", timeout=60).text
        assert ("waiting" in listed, "backfilled" in listed) == (True, False)
        for page in ("report", "versions", "rejects.csv"):
            query = {"dataset": "backfilled", "version": version}
            assert guest.get(f"/dags/backfilled/{page}", params=query | {"dag_id": "waiting"}).status_code in (400, 403)
            assert guest.get(f"/dags/backfilled/{page}", params=query).status_code == 403
            assert guest.get(f"/dags/waiting/{page}", params=query).status_code == 404


def test_a_night_waits_without_a_worker_until_its_marker_comes(cluster, projects):
    projects["waiting"].write(f"dt={YESTERDAY}/part.csv", make_rows(50))
    cluster.unpause("waiting")
    wait_for(lambda: any(task["state"] == "deferred" for task in cluster.tasks("waiting", "~")), "the wait to defer")
    projects["waiting"].write(f"dt={YESTERDAY}/_SUCCESS", "")
    (run,) = cluster.finished_runs("waiting")
    states = cluster.states("waiting", run["dag_run_id"])
    assert {task for task, state in states.items() if state != "success"} == {"clean", "tokenize", "catch_up"}
    assert not list(open_store(projects["waiting"].out).list("cache/runs/"))


def test_a_wait_that_times_out_names_the_place(cluster):
    cluster.unpause("starved")
    assert cluster.finished_runs("starved")[0]["state"] == "failed"
    assert f"minutes for files at s3://raw/starved/dt={YESTERDAY}" in cluster.logs("starved", "wait")


def test_gpu_work_goes_to_the_gpu_worker(cluster, projects):
    projects["on_gpu"].write("a.csv", make_rows(30))
    cluster.trigger("on_gpu")
    assert cluster.finished_runs("on_gpu")[0]["state"] == "success"
    assert projects["on_gpu"].version().manifest.engines == {"cuda": 30}
    assert workers_of(cluster, "on_gpu", "tokenize") == {"gpu"}
    assert "gpu" not in workers_of(cluster, "on_gpu", "select")


def test_a_missing_pool_fails_early_with_its_command(cluster, projects):
    projects["no_pool"].write("a.csv", make_rows(30))
    cluster.trigger("no_pool")
    assert cluster.finished_runs("no_pool")[0]["state"] == "failed"
    assert "airflow pools set absent 1" in cluster.logs("no_pool", "plan")


@pytest.mark.parametrize(("dag", "outcome"), [("on_gpu", "ok"), ("no_pool", "failed")])
def test_doctor_sees_pools_and_queue_workers(cluster, projects, dag, outcome):
    done = projects[dag].command("doctor", projects[dag].spec_path(), "--json", env=cluster.environment)
    outcomes = {each["subject"]: each["outcome"] for each in json.loads(done.stdout)}
    assert outcomes["pool"] == outcomes["queue"] == outcome


def test_an_undated_source_cannot_be_backfilled(cluster):
    cluster.unpause("undated")
    cluster.api("POST", "backfills", dag_id="undated", from_date="2026-01-01T00:00:00Z", to_date="2026-01-01T23:00:00Z")
    assert {run["state"] for run in cluster.finished_runs("undated", 2)} == {"failed"}
    assert "no history to backfill" in cluster.logs("undated", "plan")


def test_the_task_of_a_killed_worker_is_retried_on_the_other(cluster, projects):
    """Last, since the worker stays dead."""
    project = projects["killed"].write("a.csv", make_rows(30))
    run = cluster.trigger("killed")
    stage = psutil.Process(wait_for(lambda: int((project.folder.parent / "hanging").read_text()), "the hook to hang"))
    ours = {worker.pid for worker in cluster.workers.values()}
    (worker,) = [parent for parent in stage.parents() if parent.pid in ours]
    for process in [worker, *worker.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill() if process != stage else None
    assert wait_for(lambda: not stage.is_running() or stage.status() == "zombie", "the stage to end with its worker")
    assert cluster.finished_runs("killed")[0]["state"] == "success"
    assert [task["try_number"] for task in cluster.tasks("killed", run) if task["task_id"] == "clean"] == [2]
    assert project.version().manifest.rows.kept == 30
