import csv
import json
import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from shardline.errors import GateError
from tests.support.project import as_jsonl, make_rows

NEW = make_rows(200, 99)
BAD_NIGHTS = {
    "max_rejected": (8, as_jsonl(NEW[:180]) + "{broken\n" * 20),
    "min_volume": (8, NEW[:5]),
    "max_volume": (8, make_rows(1600, 99)),
    "max_missing_days": (12, NEW),
    "max_label_drift": (8, [row | {"label": "bad"} for row in NEW]),
    "max_new_labels": (8, [row | {"label": f"new {n}"} for n, row in enumerate(NEW[:25])] + NEW[25:]),
    "max_length_drift": (8, [row | {"text": f"{n}"} for n, row in enumerate(NEW)]),
    "max_truncated": (8, [row | {"text": f"{row['text']} {row['text']} {row['text']}"} for row in NEW]),
    "max_unknown": (8, [row | {"text": "🙂 " * 8 + row["text"]} for row in NEW]),
}


@pytest.mark.parametrize("gate", BAD_NIGHTS)
def test_a_good_week_does_not_hide_a_bad_night_and_a_waiver_is_recorded(project, gate):
    for day in range(1, 8):
        project.write_day(day, make_rows(150, day))
    before = project.set(gates={"max_truncated": 0.5}).build().version
    day, content = BAD_NIGHTS[gate]
    with pytest.raises(GateError, match=rf"(?s)1 check failed.*gates\.{gate} .*Fix the files.*source\.exclude.*waive"):
        project.write_day(day, content).build()
    assert project.version().id == before
    assert json.loads(Path(project.out, "labels.json").read_text(encoding="utf-8"))["labels"] == ["bad", "good"]
    (report,) = Path(project.out).glob("failed/*/report.html")
    assert re.findall("failed</b> <code>(.*?)<", report.read_text()) == [gate]

    project.set(gates={"waive": [{"gate": gate, "day": f"2026-01-{day:02}", "reason": "known"}]}).build()
    assert [(each.gate, each.waiver) for each in project.version().manifest.gates if each.waiver] == [(gate, "known")]
    assert project.set(gates={"waive": []}).write_day(day + 1, make_rows(150, 50)).build().moved_latest


def test_old_files_do_not_hide_a_bad_new_one_beside_them(project):
    project.write("a.jsonl", make_rows(2000)).build()
    with pytest.raises(GateError, match=r"20 of 20 new records.*b\.jsonl, line 1: missing_text"):
        project.write("b.jsonl", [{"text": None, "label": "bad"}] * 20).build()


def test_few_rows_repeats_and_chosen_filters_pass(project):
    rows = [*make_rows(10), {"text": None, "label": "bad"}]
    assert project.write("a.jsonl", rows).build().rows.kept == 10
    project.write("b.jsonl", rows[:10] * 50 + [{"text": "x", "label": "bad"}] * 500).set(clean={"min_chars": 2})
    assert project.build().rows.kept == 10


def test_a_column_of_ids_is_not_taken_for_labels(project):
    with pytest.raises(GateError, match=r"check task\.label"):
        project.write("a.csv", [row | {"label": n} for n, row in enumerate(make_rows(50))]).build()
    assert not Path(project.out, "labels.json").exists()


@pytest.mark.parametrize(
    ("gate", "day", "content"),
    [("min_volume", 5, ""), ("max_label_drift", 4, [row | {"label": "bad"} for row in NEW])],
    ids=["an empty day", "a late file"],
)
def test_neither_an_edited_rule_nor_its_neighbours_hide_a_bad_file(project, gate, day, content):
    for each in range(1, 5):
        project.write_day(each, make_rows(600, each))
    project.build()
    with pytest.raises(GateError, match=gate):
        project.write_day(day, content, "z.jsonl").set(clean={"max_chars": 9999}).build()


def test_an_undated_source_that_shrinks_fails(project):
    project.write("a.csv", make_rows(500)).build()
    with pytest.raises(GateError, match="min_volume"):
        project.write("a.csv", make_rows(5)).build()


def test_a_failed_build_lists_every_record_that_it_set_aside(project):
    with pytest.raises(GateError) as failure:
        project.write("a.jsonl", as_jsonl(NEW[:100]) + "{broken\n" * 30).build()
    with open(re.search(r"listed in (.*)", str(failure.value))[1], encoding="utf-8") as file:
        listed = [(Path(row["file"]).name, int(row["line"]), row["reason"]) for row in csv.DictReader(file)]
    assert listed == [("a.jsonl", line, "malformed") for line in range(101, 131)]


def test_a_new_release_does_not_judge_published_days_again(project, monkeypatch):
    project.write_day(1, as_jsonl(NEW) + "{broken\n" * 20).set(gates={"max_rejected": 0.2}).build()
    monkeypatch.setattr("shardline.artifacts.keys.CLEAN_VERSION", 99)
    assert project.set(gates={"max_rejected": 0.05}).write_day(2, make_rows(200, 2)).build().units.built == 2


@pytest.mark.parametrize("over", [0, 1])
def test_a_night_that_is_just_at_a_limit_passes(project, over):
    for day in range(1, 8):
        project.write_day(day, make_rows(20, day))
    project.set(gates={"max_volume": "20"}).build()
    project.write_day(11 + over, as_jsonl(NEW[:190]) + "{broken\n" * (10 + over))
    with pytest.raises(GateError, match=r"(?s)2 checks.*max_rejected.*max_missing_days") if over else nullcontext():
        assert project.build().moved_latest
