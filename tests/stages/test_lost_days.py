import shutil

import pytest

from shardline.catalog.garbage import collect_garbage
from shardline.catalog.history import roll_back
from shardline.catalog.pointer import hold_at
from shardline.errors import InputError
from shardline.spec.airflow import Retention
from shardline.storage import open_store
from tests.support.project import make_rows, pairs_of

KEEP = {"on_lost_day": "keep"}


def rows_of(*days):
    return [row for day in days for row in make_rows(40, day)]


def gc(project):
    collect_garbage(open_store(project.out), Retention(keep=1, keep_days=0))


@pytest.fixture
def expired(project):
    """Three days are published, and the files of the first two are gone."""
    for day in (1, 2, 3):
        project.write_day(day, rows_of(day))
    project.build()
    for day in (1, 2):
        project.delete(f"dt=2026-01-0{day}/part.jsonl")
    return project


def test_days_kept_after_a_refusal_outlive_gc_a_late_file_and_all_raw_files(expired):
    with pytest.raises(InputError, match=r"2026-01-01, 2026-01-02.*80 of the 120 rows.*source\.on_lost_day"):
        expired.build()
    gc(expired)
    expired.set(source=KEEP).write_day(4, rows_of(4)).build()
    gc(expired)
    expired.write_day(1, rows_of(9), "late.jsonl").set(tokenizer={"max_length": 30}).build()
    gc(expired)
    shutil.rmtree(expired.raw)
    assert expired.build().rows.kept == 200
    assert expired.pairs() == pairs_of(rows_of(1, 2, 3, 4, 9))
    assert expired.set(source={"window_days": 2}).build().rows.kept == 80


@pytest.mark.parametrize(
    "source",
    [{"on_lost_day": "drop"}, {"window_days": 1}, {"exclude": "dt=2026-01-0[12]"}, KEEP | {"exclude": "dt=*-0[12]/"}],
)
def test_days_that_the_spec_lets_go_are_not_lost(expired, source):
    expired.set(source=source).build()
    assert expired.pairs() == pairs_of(rows_of(3))


def test_days_after_a_backfill_are_not_lost(project):
    project.write_day(1, rows_of(1)).write_day(2, rows_of(2, 3, 4)).build()
    project.delete("dt=2026-01-02/part.jsonl")
    assert project.build(1).rows.kept == 40


@pytest.mark.parametrize("change", ["cache", "damage", "rules"])
def test_rows_that_cannot_be_kept_are_not_dropped(expired, change):
    if change == "cache":
        shutil.rmtree(f"{expired.out}/cache")
    elif change == "damage":
        for path in expired.set(tokenizer={"max_length": 30}).folder.glob("out/cache/rows/*"):
            path.write_bytes(b"damaged")
    else:
        expired.set(clean={"min_chars": 2})
    with pytest.raises(InputError, match=r"2026-01-01, 2026-01-02\) cannot be kept"):
        expired.set(source=KEEP).build()
    assert expired.set(source={"exclude": "dt=2026-01-0[12]"}).build().rows.kept == 40


def test_a_day_that_expires_file_by_file_is_kept_and_one_written_anew_is_not(project):
    project.write_day(1, rows_of(1), "a.jsonl").write_day(1, rows_of(2), "b.jsonl").write_day(2, rows_of(3), "a.jsonl")
    project.set(source=KEEP).build()
    project.delete("dt=2026-01-01/a.jsonl")
    project.write_day(2, rows_of(4), "b.jsonl").delete("dt=2026-01-02/a.jsonl")
    project.build()
    assert project.pairs() == pairs_of(rows_of(1, 2, 4))


def test_days_are_kept_during_a_rollback(project):
    first = project.write_day(1, rows_of(1)).set(source=KEEP).build().version
    roll_back(open_store(project.out), first)
    project.write_day(2, rows_of(2)).build()
    project.write_day(3, rows_of(3)).delete("dt=2026-01-02/part.jsonl")
    project.build()
    hold_at(open_store(project.out), None)
    assert project.pairs() == pairs_of(rows_of(1, 2, 3))
