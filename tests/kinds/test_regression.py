import random
from collections import Counter
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from transformers import DataCollatorWithPadding, Trainer, TrainingArguments

import shardline
from shardline.errors import GateError, InputError, SpecError
from shardline.gates.evidence import Evidence, Values
from shardline.gates.values import drift
from shardline.kinds.guessing import guess_task
from shardline.labels.distribution import summarize, without
from shardline.labels.numbers import read_numbers
from tests.support.project import auto_tokenizer, make_rows
from tests.support.tiny_models import tiny_classifier


@pytest.fixture
def project(project):
    return project.set(task={"kind": "regression"}, split={"ratios": {"train": 1}})


def labelled(labels, seed=0):
    return [row | {"label": label} for row, label in zip(make_rows(len(labels), seed), labels, strict=True)]


def values(project):
    return sorted(row["labels"] for row in project.rows())


def test_pairs_get_exact_ids_and_floats_and_train_a_step(project):
    labels = np.random.default_rng(0).normal(size=30)
    rows = [row | {"other": row["text"][::-1]} for row in labelled(labels.tolist())]
    project.write("a.jsonl", rows).set(task={"text": ["text", "other"]}).build()
    tokenizer, given = auto_tokenizer(), {row["text"]: np.float32(row["label"]) for row in rows}
    for row in project.rows():
        assert row["labels"] == given.pop(row["text"])
        assert row["input_ids"] == tokenizer(row["text"], row["text"][::-1], truncation=True, max_length=32).input_ids
    assert not given
    model, data = tiny_classifier(1), shardline.load(project.out, split="train")
    args = TrainingArguments(project.folder / "run", max_steps=1, use_cpu=True, save_strategy="no")
    before = model.classifier.weight.clone()
    Trainer(model, args, DataCollatorWithPadding(tokenizer), data).train()
    assert model.config.problem_type == "regression"
    assert not torch.equal(before, model.classifier.weight)


@pytest.mark.parametrize(
    ("cell", "by_point", "by_comma"),
    [
        *((cell, 3.5, 3.5) for cell in ("3.5", " +3,5 ", "35e-1", "0,35E1", "3.5000")),
        *((cell, 1234.5, 1234.5) for cell in ("1,234.5", "1.234,5", "1 234,5", "1'234.5")),
        ("1,125", 1125, 1.125),
        ("1.125", 1.125, 1125),
        ("0,125", 0.125, 0.125),
        ("1,234,567", 1234567, 1234567),
        ("\N{MINUS SIGN}.5", -0.5, -0.5),
        *((cell, np.nan, np.nan) for cell in ("45%", "inf", "NaN", "1e39", "1e999", "1,2,3", "4/5", "0x10", "", "٣")),
    ],
)
def test_numbers_are_read(cell, by_point, by_comma):
    readings = read_numbers(pa.array([cell]))
    np.testing.assert_equal([readings.by(".")[0], readings.by(",")[0]], [by_point, by_comma])


def test_what_is_no_number_is_set_aside(project):
    rows = labelled([2, "45%", "Infinity", "NaN", None, True, "-1.0", "skip", [1, 2], "0.5"])
    project.write("a.jsonl", rows).set(task={"unlabelled": [-1, "skip"]}, gates={"max_rejected": 1}).build()
    assert values(project) == [0.5, 2]
    assert [reason for _, reason in sorted(project.rejects())] == [
        *("not_a_number", "not_a_number", "missing_label", "missing_label", "not_a_number"),
        *("unlabelled", "unlabelled", "wrong_type"),
    ]


def test_a_decimal_comma_is_read_rightly_or_refused(project):
    project.write("a.csv", labelled(["3,5", "1,125", "2.000"])).write("b.jsonl", labelled([0.25], seed=1))
    with pytest.raises(InputError, match=r"a\.csv, line 2: the label '3,5'.*task\.decimal_mark"):
        project.build()
    with pytest.raises(InputError, match=r"line 3: the label '1,125' can be read in two ways.*'3,5'"):
        project.set(task={"decimal_mark": "."}).build()
    project.set(task={"decimal_mark": ","}).build()
    assert values(project) == [0.25, 1.125, 3.5, 2000]
    with pytest.raises(InputError, match=r"c\.csv, line 2: the label '1\.125'"):
        project.write("c.csv", labelled(["1.125", "2.5"], seed=2)).build()


@pytest.mark.parametrize("other", ["2.884.000", "850"])
def test_points_between_thousands_are_read_rightly_or_refused(project, other):
    project.write("a.csv", labelled([*(f"{number}.500" for number in range(1, 21)), other]))
    with pytest.raises(InputError, match=r'a\.csv, line .* between thousands.*task\.decimal_mark to ","'):
        project.build()
    project.set(task={"decimal_mark": ","}).build()
    assert values(project) == sorted([*range(1500, 21_000, 1000), int(other.replace(".", ""))])


@pytest.mark.parametrize("mark", [",", None])
def test_typed_numbers_do_not_go_by_the_mark(project, mark):
    numbers = [2, *(number + 0.125 for number in range(-10, 11) if number not in (-1, 0)), 11.125, 12.125]
    project.write("a.jsonl", labelled([*numbers, 9.999]))
    for seed, label in enumerate([1.625, Decimal("2.375")], 1):
        pq.write_table(pa.Table.from_pylist(labelled([label], seed)), f"{project.raw}/{seed}.parquet")
    project.set(task={"decimal_mark": mark, "unlabelled": [9.999]}).build()
    assert values(project) == sorted([*numbers, 1.625, 2.375])


@pytest.mark.parametrize(("rule", "kept"), [("last", [3]), ("first", [1]), ("majority", [2]), ("drop", [])])
def test_repeats_follow_on_conflict(project, rule, kept):
    rows = [{"text": "one", "label": label} for label in (1, "2.0", 2, 3)]
    project.write("a.jsonl", rows + [{"text": "two", "label": label} for label in (0, "-0.0")])
    project.set(clean={"on_conflict": rule}).build()
    assert values(project) == [0, *kept]
    assert (6, "duplicate") in project.rejects()


def test_redaction_takes_a_card_but_not_a_fraction_with_its_digits(project):
    project.write("a.jsonl", labelled(["0.4111111111111111", "4111111111111111"]))
    project.set(clean={"redact": "card"}, gates={"max_rejected": 1}).build()
    assert (values(project), project.rejects()) == ([np.float32(0.4111111111111111)], [(2, "redacted_label")])


def test_label_files_are_refused(project):
    with pytest.raises(SpecError, match="label_files is not for regression"):
        project.set(source={"key": "id", "label_files": project.raw + "-labels"}).build()


def test_a_changed_scale_fails_even_in_a_late_file(project):
    rng = random.Random(0)
    for day in (1, 2):
        project.write_day(day, labelled([rng.uniform(1, 5) for _ in range(300)], day))
    project.build()
    version = project.version()
    assert [each.outcome for each in version.manifest.gates if each.gate == "max_label_drift"] == ["passed"]
    assert b"Values: from 1" in version.store.read(f"versions/{version.id}/report.html")
    project.write_day(2, labelled([rng.uniform(0, 100) for _ in range(60)], 3), "late.jsonl")
    with pytest.raises(GateError, match=r"max_label_drift \(0.4\), 2026-01-02: values drifted"):
        project.build()


def test_hidden_test_labels_are_not_published_as_values(project):
    project.write("train.jsonl", labelled(scores := [0, 0.5, 1.25, 3, 5])).write("test.jsonl", labelled([-1.0] * 3, 1))
    with pytest.raises(GateError, match=r"3 rows with the label -1,.*task\.unlabelled"):
        project.build()
    project.set(task={"unlabelled": -1}).build()
    assert values(project) == scores


@pytest.mark.parametrize(
    ("new", "recent", "passes"),
    [
        ([-999, *range(9)], [], False),
        ([-1] * 10 + [1, 2, 3, 4, 5], [], False),
        ([-1, *range(9)], [], True),
        ([-1, 0, 1] * 9, [], True),
        ([-1, -0.5, 0, 0.25, 0.5, 0.75, 1], [], True),
        ([-999, *range(9)], [-999], True),
    ],
)
def test_a_stand_in_is_told_from_a_value(new, recent, passes):
    finding = drift(Evidence(date.min, values=Values(Counter(new), Counter(recent), 0)), 0.4)
    assert (finding is None) == passes


def test_a_snapshot_s_summary_forgets_the_rows_that_went(project):
    rows = labelled([0.1, 0.2, 0.3] * 5)
    project.write_day(1, rows).set(source={"snapshots": True}).build()
    project.write_day(2, [rows[0] | {"label": 0.2}, *rows[1:-1]]).build()
    summary = sum((Counter(unit.tokens.values) for unit in project.version().manifest.units), Counter())
    assert summary == {0.1: 4, 0.2: 6, 0.3: 4}
    assert values(project) == pytest.approx(sorted(summary.elements()))


DRAWS = {
    "stars": lambda rng, size: rng.integers(1, 6, size),
    "signed": lambda rng, size: rng.normal(size=size),
    "mostly zero": lambda rng, size: rng.random(size) * (rng.random(size) < 0.2),
    "prices": lambda rng, size: rng.lognormal(3, 1.5, size),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_gate_tells_a_scale_from_chance(draw):
    def passes(size, factor):
        new, old = (Counter(summarize(np.float32(each))) for each in (factor * draw(rng, size), draw(rng, 1000)))
        return drift(Evidence(date.min, values=Values(new, old, 0)), 0.4).passes

    rng = np.random.default_rng(0)
    assert all(passes(size, 1) for size in (10, 30, 300) * 10)
    assert not any(passes(300, factor) for factor in (20, 0.01))


def test_a_summary_is_small_and_close():
    numbers = np.float32(np.random.default_rng(0).normal(2000, 3, 10_000))
    summary = summarize(numbers)
    assert len(summary) <= 101
    assert np.cumsum(list(summary.values())).tolist() == [(numbers <= np.float32(each)).sum() for each in summary]
    assert without(summary, numbers) == {}


@pytest.mark.parametrize(
    ("name", "cells", "guess"),
    [
        ("label", [f"{n / 7:.2f}" for n in range(30)], {"kind": "regression"}),
        ("score", [str(3 * n) for n in range(30)], {"kind": "regression"}),
        ("rating", [f"{n % 5},5" for n in range(30)], {"kind": "regression", "decimal_mark": ","}),
        ("label", [str(n) for n in range(30)], {"kind": "classification"}),
        ("label", ["0.0", "1.0"] * 15, {"kind": "classification"}),
    ],
)
def test_it_is_guessed(name, cells, guess):
    sample = {"text": [row["text"] for row in make_rows(30)], name: cells}
    assert guess_task(sample, {}) == {"text": "text", "label": name} | guess
