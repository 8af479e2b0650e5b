import pytest

from shardline.errors import GateError
from tests.support.project import make_rows


def waiver(gate, day):
    return {"waive": [{"gate": gate, "day": f"2026-01-{day:02}", "reason": "known"}]}


def test_new_days_do_not_hide_rows_gone_from_old_ones(project):
    project.write_day(1, make_rows(100), "a.jsonl").write_day(1, make_rows(100, 1), "b.jsonl").build()
    project.write_day(2, make_rows(300, 2)).delete("dt=2026-01-01/b.jsonl")
    with pytest.raises(GateError, match=r"max_rows_lost.*100 of the 200 rows.*from 2026-01-01"):
        project.build()
    assert project.set(gates=waiver("max_rows_lost", 2)).write_day(3, make_rows(50, 3)).build().moved_latest
    project.delete("dt=2026-01-01/a.jsonl")
    with pytest.raises(GateError, match="max_rows_lost"):
        project.write_day(1, make_rows(5), "c.jsonl").build()


def test_a_new_rule_that_takes_many_rows_fails_and_an_exclusion_does_not(project):
    project.write("a.csv", make_rows(150)).write("b.csv", make_rows(150, 1)).build()
    with pytest.raises(GateError, match=r"max_rows_lost.*newly set aside: \d+ too_short"):
        project.set(clean={"min_words": 16}).build()
    assert project.set(clean={"min_words": None}, source={"exclude": "b.csv"}).build().rows.kept == 150


def test_corrected_rows_are_not_lost(project):
    project.write_day(1, rows := make_rows(200, labels="ab")).build()
    swapped = [row | {"label": "a" if row["label"] == "b" else "b"} for row in rows]
    assert project.write_day(2, swapped).build().rows.set_aside == {"label_conflict": 200}


def instructions(day, long):
    rows = make_rows(120, day)
    return [{"instruction": row["text"] + " on" * 60 * (n < long), "output": "yes"} for n, row in enumerate(rows)]


def test_a_waived_share_of_rows_set_aside_stays_waived_until_it_grows(project):
    project.set(task={"kind": "instruction", "prompt": "plain"}, output={"keep": []}, split={"near_copies": "keep"})
    with pytest.raises(GateError, match=r"max_set_aside.*40 over_max_length\. Raise tokenizer\.max_length"):
        project.set(tokenizer={"name": "openai-community/gpt2", "max_length": 50}).write_day(
            1, instructions(1, 40)
        ).build()
    project.set(gates=waiver("max_set_aside", 1)).build()
    assert project.write_day(2, instructions(2, 45)).build().moved_latest
    with pytest.raises(GateError, match="max_set_aside"):
        project.write_day(3, instructions(3, 110)).build()
    assert project.set(tokenizer={"max_length": 128}, gates={"max_length_drift": None}).build().rows.kept == 360


def grouped(count, groups, seed=0):
    return [row | {"user": f"{seed}-{number % groups}"} for number, row in enumerate(make_rows(count, seed))]


def test_too_few_groups_leave_a_split_empty_and_one_waiver_is_enough(project):
    project.write_day(1, grouped(300, 2)).set(split={"group_by": "user"})
    project.settings["gates"] = {"max_split_skew": None}
    latest = project.build().version
    with pytest.raises(GateError, match=rf"max_split_skew.*split\.group_by.*split\.resplit_after to {latest}"):
        project.set(gates={"max_split_skew": 2}).build()
    assert project.set(gates=waiver("max_split_skew", 1)).build().unchanged
    for day in (2, 3):
        assert project.write_day(day, [row | {"user": "0-0"} for row in make_rows(20, day)]).build().moved_latest
    latest = project.version().id
    assert len(project.set(split={"group_by": None, "resplit_after": latest}).build().splits) == 3


def test_a_split_that_large_groups_leave_empty_by_chance_passes(project):
    sizes = []
    for seed in range(4):
        project.write("a.csv", grouped(600, 12, seed)).set(split={"group_by": "user"})
        sizes.append(len(project.set(output={"uri": f"{project.out}{seed}"}).build().splits))
    assert min(sizes) < 3


def test_a_held_out_split_must_have_rows_once_its_days_have_come(project):
    project.write_day(1, make_rows(30)).write_day(2, make_rows(30)).set(split={"from_date": {"test": "2026-01-02"}})
    assert list(project.build(1).splits) == ["train"]
    with pytest.raises(GateError, match="no row is left for test"):
        project.build()
