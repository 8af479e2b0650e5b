from collections import Counter

import pytest

import shardline
from shardline.selection.weights import class_weights, pos_weights
from shardline.spec.splitting import Balance
from tests.support.project import make_rows


def rows_of(labels, seed=0):
    return [row | {"label": label} for row, label in zip(make_rows(len(labels), seed), labels, strict=True)]


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ([["z", "m"], ["class10", "a", "class2"]], ["m", "z", "a", "class2", "class10"]),
        ([["2", "0"], ["1", "1.0", "3"]], ["0", "1", "2", "3"]),
        ([["10", "9", "-1"]], ["-1", "9", "10"]),
        ([["4", "0"]], ["0", "4"]),
    ],
)
@pytest.mark.parametrize("nightly", [True, False])
def test_the_order_of_ids(project, days, expected, nightly):
    for day, labels in enumerate(days, 1):
        project.write_day(day, rows_of(labels * 5, day), "part.csv")
        if nightly or day == len(days):
            project.build()
    assert project.version().labels == expected


def test_an_id_outlives_its_rows_and_the_label_file(project):
    project.write_day(1, rows_of(["a", "b"] * 5)).write_day(2, rows_of(["b", "c"] * 5, 2)).build()
    project.delete("dt=2026-01-01/part.jsonl")
    (project.folder / "out/labels.json").unlink()
    project.build()
    assert (project.version().labels, project.version().class_weights()[0]) == (["a", "b", "c"], 0)


def test_declared_renamed_and_unlabelled(project):
    project.write("a.jsonl", rows_of(["other", -1, "POS", *["yes", "no"] * 20]))
    project.set(task={"labels": ["yes", "no"], "rename": {"pos": "yes"}, "unlabelled": ["-1"]}).build()
    assert (project.version().labels, project.rejects()) == (["yes", "no"], [(1, "unknown_label"), (2, "unlabelled")])
    assert Counter(row["label"] for row in project.rows()) == {"yes": 21, "no": 20}


def test_multi_label_from_lists_and_cells(project):
    rows = rows_of([["a", "b"], "b, A", [], "a", ["c"], ["a"]])
    project.write("a.jsonl", rows).set(task={"multi_label": True}, split={"ratios": {"train": 1}}).build()
    hot = {row["text"]: row["labels"] for row in project.rows()}
    assert [hot[row["text"]] for row in rows] == [[1, 1, 0], [1, 1, 0], [0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 0, 0]]
    assert project.version().pos_weight() == [2 / 4, 4 / 2, 5 / 1]


@pytest.mark.parametrize(
    ("settings", "ratio"),
    [({}, 9), ({"weights": "sqrt"}, 3), ({"weights": "none"}, 1), ({"weights": "effective", "beta": 0.9}, 1.5352)],
)
def test_weight_schemes(settings, ratio):
    common, rare, absent = class_weights([90, 10, 0], Balance(**settings))
    assert (rare / common, absent, 90 * common + 10 * rare) == pytest.approx((ratio, 0, 100), abs=1e-3)


def test_the_cap():
    assert class_weights([90, 10], Balance(max_weight=2))[1] == pos_weights([1], 100, Balance(max_weight=2))[0] == 2


@pytest.mark.parametrize(("strategy", "pick"), [("over", max), ("under", min)])
def test_resampling_changes_train_alone_and_is_not_corrected_twice(project, strategy, pick):
    project.write("a.csv", make_rows(300, labels="aaaaaab")).build()
    shards, plain, weights = project.shards(), shardline.load(project.out), project.version().class_weights()
    assert project.set(balance={"resample": strategy}).build().units.built == 0
    assert project.shards() == shards

    resampled, sizes = shardline.load(project.out), Counter(plain["train"]["labels"])
    assert Counter(resampled["train"]["labels"]) == dict.fromkeys(sizes, pick(sizes.values()))
    assert len(set(resampled["train"]["text"])) == min(len(plain["train"]), len(resampled["train"]))
    assert resampled["train"].to_list() == shardline.load(project.out)["train"].to_list()
    assert resampled["test"].to_list() == plain["test"].to_list()
    assert project.version().class_weights() == [1, 1]
    assert project.version().class_weights(resample=False) == weights
    assert shardline.load(project.out, resample=False)["train"].to_list() == plain["train"].to_list()
