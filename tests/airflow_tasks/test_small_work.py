"""Which work gets mapped tasks, and what the other tasks' children import."""

import subprocess
import sys

import pytest

from shardline.runners.task import run_stage
from tests.support.project import Project, make_rows

LIBRARIES = """
import sys
from shardline.runners.task import run_stage
run, out = sys.argv[1:]
for stage, uri in [("check", run), ("latest", out), ("publish", run), ("latest", out)]:
    run_stage(stage, uri)
    print(*sorted({"numba", "pandas", "datasets", "pyarrow"} & set(sys.modules)), end=";")
"""


def up_to_check(project):
    """The run, and how many tasks `clean` and `tokenize` had."""
    planned = run_stage("plan", str(project.spec_path()))
    for batch in range(planned["batches"]):
        run_stage("clean", planned["run"], batch=batch)
    selected = run_stage("select", planned["run"])
    for batch in range(selected["batches"]):
        run_stage("tokenize", planned["run"], batch=batch)
    return planned["run"], (planned["batches"], selected["batches"])


@pytest.mark.parametrize(
    ("settings", "tasks"),
    [
        ({}, (0, 0)),
        ({"airflow": {"task_mb": 0.1}}, (1, 1)),
        ({"airflow": {"gpu_queue": "large"}}, (0, 1)),
        ({"clean": {"hooks": {"map": "unchanging:same"}}}, (1, 0)),
    ],
    ids=["small", "large", "routed", "hooks"],
)
def test_only_work_that_needs_a_task_gets_one(project, tmp_path, settings, tasks):
    (project.folder / "unchanging.py").write_text("def same(rows):\n    return rows\n")
    run, counts = up_to_check(project.write("a.csv", make_rows(60)).set(**settings))
    assert counts == tasks
    run_stage("check", run)
    assert run_stage("publish", run)["rows"]["kept"] == 60
    (by_hand := Project(tmp_path / "hand", project.raw)).build()
    assert project.shards() == by_hand.shards()


def test_the_last_tasks_import_no_large_library_that_they_do_not_need(project):
    rows = make_rows(60)
    run, _ = up_to_check(project.write("a.csv", rows + rows[:2]))  # repeats, for the report to show
    imported = subprocess.check_output([sys.executable, "-c", LIBRARIES, run, project.out], text=True)
    assert imported == ";;pyarrow;pyarrow;"
