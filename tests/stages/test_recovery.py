"""A dataset's folder after something other than a sound build has changed it."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest

from shardline.catalog.claims import ledger_key, read_ledger
from shardline.catalog.garbage import collect_garbage
from shardline.catalog.history import roll_back
from shardline.catalog.manifest import FIRST
from shardline.catalog.verifying import problems_of
from shardline.errors import DatasetError, GateError, SpecError
from shardline.runners import task
from shardline.spec.airflow import Retention
from shardline.storage import open_store
from tests.support.project import make_rows

ONLY_LATEST = Retention(keep=1, keep_days=0)


def test_a_lost_pointer_skips_no_check_and_does_not_let_a_backfill_win(project):
    latest = project.write_day(1, make_rows(100, 1)).write_day(2, make_rows(100, 2)).build().version
    (pointer := Path(project.out, "latest.json")).write_bytes(b"")
    with pytest.raises(DatasetError, match=r"latest\.json is damaged.*Delete it"):
        project.build()
    pointer.unlink()
    with pytest.raises(SpecError, match=f"resplit_after to {latest}"):
        project.set(split={"seed": 7}).build()
    with pytest.raises(GateError, match="max_rows_lost"):
        project.set(split={"seed": None}, clean={"min_words": 18}).build()
    backfill = project.set(clean={"min_words": None}).build(1)
    assert (backfill.latest, backfill.moved_latest) == (latest, False)
    pointer.unlink()
    assert roll_back(open_store(project.out), None).version == backfill.version


@pytest.mark.parametrize("daily", [False, True])
def test_a_fast_clock_does_not_hold_latest(project, monkeypatch, daily):
    class Ahead(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(30)

    project.write_day(1, make_rows(30, 1)).write_day(2, make_rows(30, 2))
    project.set(source={} if daily else {"uri": project.raw})
    with monkeypatch.context() as patch:
        patch.setattr("shardline.stages.plan.datetime", Ahead)
        ahead = project.build().version
    if daily:
        assert project.build(1).latest == ahead
    summary = project.write("dt=2026-01-02/late.csv", make_rows(5, 3)).build()
    assert (summary.moved_latest, project.version().id) == (True, summary.version)
    assert collect_garbage(open_store(project.out), ONLY_LATEST).kept == [summary.version]


def test_a_second_spec_with_the_same_source_is_refused_even_if_both_start_at_once(project):
    run = task.run_stage("plan", str(project.write("a.csv", make_rows(20)).spec_path()))["run"]
    for stage in ("clean", "select", "tokenize", "check"):
        task.run_stage(stage, run)
    project.set(name="other", tokenizer={"max_length": 16}).build()
    with pytest.raises(SpecError, match="holds the dataset 'other'"):
        task.run_stage("publish", run)
    with pytest.raises(SpecError, match="holds the dataset 'other'"):
        project.set(name="example", tokenizer={"max_length": 32}).build()


def test_gc_deletes_all_of_its_own_and_nothing_else(project):
    store = open_store(project.out)
    old = project.write("a.csv", make_rows(30)).build().version
    run = task.run_stage("plan", str(project.spec_path()))["run"]
    for stage in ("select", "check", "publish"):
        task.run_stage(stage, run)
    with pytest.raises(GateError):
        project.write("a.csv", make_rows(3, 1)).build()
    project.write("a.csv", make_rows(30, 2)).build()
    folders = ["shards", "rejects", "claims", "cache", "cache/rows", "failed", "tokenizers/mine", f"versions/{old}"]
    foreign = {f"{folder}/mine.json" for folder in folders} | {f"shards/{'a' * 32}.parquet", "versions/v1/README.md"}
    for key in foreign:
        store.write(key, b"mine")
    collect_garbage(store, ONLY_LATEST)
    left, manifest = {entry.key for entry in store.list()}, project.version().manifest
    assert foreign <= left
    assert {key for key in left - foreign if key.startswith(("shards/", "cache/runs/", f"versions/{old}"))} == {
        shard.path for shard in manifest.shards
    }


def by_tasks(project, task_mb=1000):
    planned = task.run_stage("plan", str(project.set(airflow={"task_mb": task_mb}).spec_path()))
    for batch in range(planned["batches"]):
        task.run_stage("clean", planned["run"], batch=batch)
    for batch in range(task.run_stage("select", planned["run"])["batches"]):
        task.run_stage("tokenize", planned["run"], batch=batch)
    task.run_stage("check", planned["run"])
    task.run_stage("publish", planned["run"])


@pytest.mark.parametrize(
    "build",
    [lambda project: project.build(), by_tasks, lambda project: by_tasks(project, 0.001)],
    ids=["local", "tasks", "mapped tasks"],
)
@pytest.mark.parametrize(
    ("damaged", "max_length"),
    [("shards/* rejects/* tokenizers/*/*", 32), ("cache/rows/* cache/fates/*", 30), ("claims/* cache/rows/*", 30)],
)
def test_one_build_mends_every_damaged_file(project, build, damaged, max_length):
    for day in range(1, 7):
        project.write_day(day, [*make_rows(20, day), {"text": "no label"}])
    project.build()
    project.write_day(7, make_rows(20, 7)).set(tokenizer={"max_length": max_length})
    store = open_store(project.out)
    ledger = {Path(store.uri(key)) for key in (ledger_key(FIRST), read_ledger(store, FIRST).splits)}
    for path in (path for glob in damaged.split() for path in Path(project.out).glob(glob)):
        if path not in ledger:
            path.write_bytes(path.read_bytes()[:10])
    build(project)
    assert project.version().manifest.rows.kept == 140
    assert not list(problems_of(project.version()))


def test_gc_keeps_the_version_that_a_rollback_holds_back(project):
    versions = [project.write_day(day, make_rows(30, day)).build().version for day in (1, 2, 3)]
    roll_back(store := open_store(project.out), versions[0])
    assert collect_garbage(store, Retention(keep=1, keep_days=0)).kept == [versions[2], versions[0]]
