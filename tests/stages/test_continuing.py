"""Stages as Airflow's tasks call them, when only those that failed are cleared."""

import gzip
import shutil
from datetime import date

import pytest

from shardline.catalog.version import manifests
from shardline.errors import ShardlineError
from shardline.runners.task import run_stage
from shardline.storage import open_store
from tests.support.project import as_jsonl, make_rows

ROWS = make_rows(100, 2)


class Tasks:
    def __init__(self, project, day=None, backfill=False):
        self.project, self.results, self.tried = project, {}, set()
        self.order = {"spec_path": str(project.spec_path()), "day": day, "backfill": backfill}
        self.planned = run_stage("plan", self.order["spec_path"], day)

    def finish(self):
        """Runs whatever has not succeeded."""
        self.project.spec_path()
        for batch in range(self.planned["batches"]):
            self.run("clean", batch)
        for batch in range(self.run("select")["batches"]):
            self.run("tokenize", batch)
        self.run("check")
        return self.run("publish")

    def run(self, *task):
        if task not in self.results:
            order = self.order | {"again": task in self.tried}
            self.tried.add(task)
            self.results[task] = run_stage(task[0], self.planned["run"], batch=sum(task[1:]), order=order)
        return self.results[task]


@pytest.mark.parametrize(("collected", "small"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("stage", "name", "content"),
    [
        ("clean", "a.jsonl.gz", gzip.compress(as_jsonl(ROWS).encode())[:-99]),
        ("select", "a.jsonl", as_jsonl(ROWS) + "{broken\n" * 30),
        ("check", "a.jsonl", [row | {"text": "𓀀 " * 20 + row["text"]} for row in make_rows(100, 9)]),
    ],
    ids=["clean", "select", "check"],
)
def test_a_mended_file_is_published(project, stage, name, content, collected, small):
    project.write_day(1, make_rows(100, 1)).write_day(2, content, name).write_day(3, make_rows(100, 3))
    tasks = Tasks(project.set(airflow={"task_mb": 1000 if small else 0.001}), "2026-01-02")
    for _ in range(2):
        with pytest.raises(ShardlineError):
            tasks.finish()
    assert [task[0] for task in tasks.tried - set(tasks.results)] == ["select" if small and stage == "clean" else stage]
    project.delete(f"dt=2026-01-02/{name}")
    project.write_day(2, ROWS)
    if collected:
        shutil.rmtree(f"{project.out}/cache")
    assert tasks.finish()["rows"]["kept"] == 200
    assert project.build(2).unchanged


def test_a_waiver_added_since_is_honoured(project):
    tasks = Tasks(project.write_day(1, as_jsonl(ROWS) + "{broken\n" * 30))
    with pytest.raises(ShardlineError):
        tasks.finish()
    project.set(gates={"waive": [{"gate": "max_rejected", "day": "2026-01-01", "reason": "known"}]})
    assert tasks.finish()["rows"]["read"] == 130


def test_every_backfilled_day_gets_its_version(project):
    latest = Tasks(project.write_day(1, ROWS), "2026-01-03").finish()["version"]
    assert Tasks(project, "2026-01-04").finish()["version"] == latest  # a night that brings nothing
    assert project.build(1).latest == latest
    Tasks(project, "2026-01-04", backfill=True).finish()
    assert [each.data_date for each in manifests(open_store(project.out))] == [date(2026, 1, n) for n in (4, 3, 1)]
