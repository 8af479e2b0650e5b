import json
import threading
from datetime import timedelta
from pathlib import Path

import pytest

import shardline
from shardline.catalog import leases
from shardline.cli import main
from shardline.errors import ShardlineError
from shardline.runners import task
from shardline.storage import open_store
from shardline.storage.arrow_files import decode_table
from tests.support.project import ROOT, make_rows

ONLY_LATEST = "--keep", 1, "--keep-days", 0


@pytest.fixture
def run(capsys):
    """Runs a command as text and gives what it printed, or as JSON and gives the value."""

    def run(*arguments, code=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == code
        out, errors = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + errors

    return run


@pytest.fixture
def nights(project):
    return [
        project.write_day(day, [*make_rows(30, day), {"text": f"no label {day}"}]).build().version for day in (1, 2, 3)
    ]


def test_plan_says_what_would_be_done_and_does_none_of_it(project, nights, run):
    assert run("plan", project.spec_path(), "--json")["units_to_tokenize"] == 0
    assert "Tokenize: 3 units" in run("plan", project.set(tokenizer={"max_length": 20}).spec_path())
    before = list(open_store(project.out).list())
    planned = run("plan", project.write_day(4, make_rows(5)).spec_path(), "--json")
    assert (planned["read"], planned["units_reused"]) == ([f"{project.raw}/dt=2026-01-04/part.jsonl"], 3)
    assert list(open_store(project.out).list()) == before


def test_versions_show_and_diff(project, nights, run):
    assert [each["version"] for each in run("versions", project.out, "--json")] == nights[::-1]
    assert "latest" in run("versions", project.out).splitlines()[1]
    assert "rows kept" in run("show", project.out, nights[0])
    shown = run("show", project.out, "--reason", "missing_label", "--file", "01-02")
    assert 'part.jsonl:31: missing_label: {"text":"no label 2"' in shown
    assert "1 of 1 records" in shown
    difference = run("diff", project.out, "--json")
    assert (difference["before"], difference["counts"]["rows kept"]) == (nights[1], [60, 90])
    assert "Files removed" in run("diff", project.out, nights[2], nights[0])
    assert "shardline versions" in run("show", project.out, "../x", code=65)


def test_verify_names_a_damaged_shard_and_a_build_restores_it(project, nights, run):
    assert "is whole" in run("verify", project.out)
    shard = Path(project.version().files("train")[0])
    shard.write_bytes(shard.read_bytes()[::-1])
    assert f"{shard} is damaged" in run("verify", project.out, code=65)
    shard.unlink()
    project.build()
    assert run("verify", project.out, "--json")["problems"] == []


def test_a_rollback_holds_until_it_is_released(project, nights, run):
    run("rollback", project.out)
    summary = project.write_day(4, make_rows(30, 4)).build()
    assert (project.version().id, summary.moved_latest) == (nights[1], False)
    assert "held" in summary.notices[-1]
    assert set(run("gc", project.out, *ONLY_LATEST, "--delete", "--json")["kept"]) == {nights[1], summary.version}
    run("rollback", project.out, "--release")
    assert project.version().id == summary.version


def test_gc_is_a_dry_run_by_default_and_keeps_what_is_pinned_recent_or_foreign(project, nights, run):
    Path(project.out, "notes.txt").write_text("not ours", encoding="utf-8")
    assert run("gc", project.out, "--keep", 1, "--json")["expired"] == []
    run("pin", project.out, nights[0])
    assert "Would delete 1 version," in run("gc", project.out, *ONLY_LATEST)
    run("verify", project.out, nights[1])
    assert run("gc", project.out, *ONLY_LATEST, "--delete", "--json")["expired"] == [nights[1]]
    for version in (nights[0], nights[2]):
        run("verify", project.out, version)
    assert Path(project.out, "notes.txt").exists()
    assert project.build().units.built == 0


def test_a_row_deleted_at_the_source_can_be_erased(project, run):
    def traces():
        files = filter(Path.is_file, Path(project.out).rglob("*"))
        readable = (
            str(decode_table(p.read_bytes()).to_pylist()).encode() if p.suffix == ".parquet" else p.read_bytes()
            for p in files
        )
        return sum(b"erase me" in content for content in readable)

    project.write_day(1, [*make_rows(30), *[{"text": "erase me", "label": "bad"}] * 2]).write_day(2, make_rows(30, 2))
    project.build()
    assert traces() >= 3
    project.write_day(1, make_rows(30)).build()
    run("gc", project.out, *ONLY_LATEST, "--delete")
    assert traces() == 0
    run("verify", project.out)


def backfill_up_to_publish(project):
    """A run that has decided to reuse the shards of an old version, which nothing else needs."""
    run = task.run_stage("plan", str(project.spec_path()), "2026-01-01")["run"]
    assert task.run_stage("select", run) == {"batches": 0}
    task.run_stage("check", run)
    return run


def test_gc_leaves_a_running_build_what_it_reuses(project, nights, run):
    project.set(source={"window_days": 1}).build()
    backfill = backfill_up_to_publish(project)
    assert "Nothing was deleted" in run("gc", project.out, *ONLY_LATEST, "--delete", code=75)
    run("verify", project.out, task.run_stage("publish", backfill)["version"])


def test_a_build_whose_lease_ran_out_publishes_nothing_broken(project, nights, run, monkeypatch):
    project.set(source={"window_days": 1}).build()
    with monkeypatch.context() as patch:
        patch.setitem(leases.TERMS, "build", timedelta(0))
        backfill = backfill_up_to_publish(project)
    run("gc", project.out, *ONLY_LATEST, "--delete")
    with pytest.raises(ShardlineError, match="Start a new build"):
        task.run_stage("publish", backfill)
    assert len(run("versions", project.out, "--json")) == 1


def test_a_build_waits_for_gc(project, nights, monkeypatch):
    waiting = threading.Event()
    monkeypatch.setattr("shardline.catalog.leases.time.sleep", lambda _: waiting.set())
    building = threading.Thread(target=project.write_day(4, make_rows(30, 4)).build)
    with leases.Lease(open_store(project.out), "gc", "other").held():
        building.start()
        assert waiting.wait(60)
        assert project.version().id == nights[2]
    building.join()
    assert project.version().id != nights[2]


def test_doctor(project, bucket, run):
    project.write("a.csv", make_rows(5)).set(output={"uri": f"{bucket}/out"})
    assert {each["outcome"] for each in run("doctor", project.spec_path(), "--json")} == {"ok"}
    assert not list(open_store(bucket).list())
    assert "Create the bucket" in run("doctor", project.set(output={"uri": "s3://absent/out"}).spec_path(), code=65)


def test_a_dataset_of_format_1_still_opens(run):
    uri = ROOT / "tests/stored/format_1"
    run("verify", uri)
    version, splits = shardline.open_version(uri), shardline.load(uri)
    assert (version.labels, version.class_weights()) == (["no", "yes"], [2.0, 2 / 3])
    assert version.rejects().select(["line", "reason"]).to_pylist() == [{"line": 7, "reason": "missing_label"}]
    assert splits["test"].to_list() == [
        {"input_ids": [2, 6, 5, 3], "attention_mask": [1] * 4, "labels": 0, "text": "b a"}
    ]
    assert len(splits["train"]) == 4
