import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.class_weight import compute_class_weight

import shardline
from shardline.errors import InputError, SpecError
from shardline.spec import load_spec
from shardline.stages.clean import clean
from shardline.stages.plan import plan
from shardline.tokenization import encoder
from tests.support.project import Project, as_jsonl, auto_tokenizer, make_rows, pairs_of


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
@pytest.mark.parametrize("name", ["distilbert/distilbert-base-uncased", "FacebookAI/roberta-base"])
def test_every_row_is_published_with_the_tokenizers_own_ids(project, with_kernels, file_format, name):
    rows = [*make_rows(300), {"text": " ".join(["spells [SEP] and </s>"] * 20), "label": "bad"}]
    project.write("a.csv", rows[:100]).write("b.jsonl", rows[100:])
    project.set(tokenizer={"name": name}, output={"format": file_format}).build()
    assert project.pairs() == pairs_of(rows)
    for row in project.rows():
        expected = auto_tokenizer(name)(row["text"], truncation=True, max_length=32, split_special_tokens=True)
        assert (row["input_ids"], row["attention_mask"]) == (expected["input_ids"], expected["attention_mask"])
    assert all(uri.endswith(file_format) for uri in project.version().files("train"))


def test_special_tokens_can_be_parsed(project, with_kernels):
    project.write("a.csv", [{"text": "one [SEP] two", "label": "x"}]).set(split={"ratios": {"train": 1}})
    project.set(tokenizer={"parse_special_tokens": True}).build()
    assert project.rows()[0]["input_ids"] == auto_tokenizer()("one [SEP] two")["input_ids"]


def test_pairs(project, with_kernels):
    rows = [row | {"other": other["text"]} for row, other in zip(make_rows(60), make_rows(60, 1), strict=True)]
    project.write("a.csv", rows).set(task={"text": ["text", "other"]}, output={"keep": ["text", "other"]}).build()
    for row in project.rows():
        expected = auto_tokenizer()(row["text"], row["other"], truncation=True, max_length=32)
        assert {name: row[name] for name in expected} == dict(expected)


def test_the_result_goes_through_a_collator_into_a_model(project):
    from transformers import DataCollatorWithPadding, DistilBertConfig, DistilBertForSequenceClassification

    project.write("a.csv", make_rows(50)).set(output={"keep": []}).build()
    train = shardline.load(project.out)["train"]
    assert train.features["labels"].names == ["bad", "good"]
    assert train.data.schema.field("input_ids").type == pa.list_(pa.int32())
    model = DistilBertForSequenceClassification(DistilBertConfig(dim=16, n_layers=1, n_heads=2, hidden_dim=16))
    assert model(**DataCollatorWithPadding(auto_tokenizer())(list(train.take(8)))).loss.isfinite()


def test_weights_are_scikit_learns_from_train_alone(project):
    project.write("a.csv", make_rows(400, labels="aaaaabbc")).set(task={"labels": ["c", "a", "b", "unseen"]})
    summary = project.build()
    train = [row["labels"] for row in project.rows() if row["split"] == "train"]
    expected = [*compute_class_weight("balanced", classes=np.arange(3), y=train), 0]
    stored = json.loads(
        Path(project.out, "versions", summary.version, "class_weights.json").read_text(encoding="utf-8")
    )
    assert stored["weights"] == project.version().class_weights() == pytest.approx(expected)
    assert stored["counts"]["train"] == [*np.bincount(train), 0]
    assert any("weight 0" in notice and "unseen" in notice for notice in summary.notices)


def test_each_reject_has_its_file_line_reason_and_record(project):
    rows = make_rows(200)
    bad = [
        {"label": "x"},
        {"text": "  ", "label": "x"},
        {"text": "hi", "label": "x"},
        {"text": "y" * 999, "label": "x"},
    ]
    project.write("a.jsonl", as_jsonl([*bad, {"text": "no label"}, *rows, rows[0]]) + "{broken\n")
    project.set(clean={"min_chars": 3, "max_chars": 500}).build()
    reasons = ["missing_text", "empty_text", "too_short", "too_long", "missing_label"]
    assert project.rejects() == [*enumerate(reasons, 1), (206, "duplicate"), (207, "malformed")]
    rejects = project.version().rejects().to_pylist()
    assert {reject["file"] for reject in rejects} == {f"{project.raw}/a.jsonl"}
    assert (json.loads(rejects[-2]["record"]), rejects[-1]["record"]) == (rows[0], "{broken")


cells = st.sampled_from([None, "", " ", "a", "A", "b c", "b  c", 1, ["list"], "\ud83d"])
lines = st.fixed_dictionaries({"text": cells, "label": cells}).map(json.dumps) | st.sampled_from(["{", "7", '{"a":'])


@settings(max_examples=25)
@given(st.lists(lines, max_size=30))
def test_records_read_are_rows_kept_plus_rows_set_aside(tmp_path_factory, odd_lines):
    project = Project(tmp_path_factory.mktemp("accounts")).set(gates={"max_rejected": 1})
    summary = project.write("a.jsonl", as_jsonl(make_rows(10)) + "\n".join(odd_lines)).build()
    rejects = project.rejects()
    assert summary.rows.read == 10 + len(odd_lines) == len(project.rows()) + len(rejects)
    assert len(dict(rejects)) == len(rejects) == sum(summary.rows.set_aside.values())


def test_shards_do_not_depend_on_workers_engine_or_storage(tmp_path, bucket, monkeypatch):
    monkeypatch.setattr("shardline.tokenization.engines.KERNEL_WORTH_BYTES", 1 << 30)
    local, remote = Project(tmp_path / "local"), Project(tmp_path / "remote", f"{bucket}/raw", f"{bucket}/out")
    for day in (1, 2, 3):
        local.write_day(day, make_rows(200, day))
        remote.write_day(day, make_rows(200, day))
    assert local.build().engines == {"reference": 600}
    monkeypatch.setattr("shardline.tokenization.engines.KERNEL_WORTH_BYTES", 0)
    assert remote.set(tokenizer={"num_proc": 2}).build().engines == {"cpu": 600}
    assert remote.shards() == local.shards()
    assert remote.rows() == local.rows()


def test_rows_are_shuffled_by_the_seed(tmp_path):
    rows, orders = make_rows(100), []
    for seed in (1, 2):
        project = Project(tmp_path / str(seed)).set(split={"seed": seed, "ratios": {"train": 1}})
        project.write("a.csv", rows).build()
        orders.append([row["text"] for row in project.rows()])
        assert list(shardline.load(project.out)) == ["train"]
    assert orders[0] != orders[1] != [row["text"] for row in rows]


def test_a_large_file_is_cut_into_bounded_shards(project, monkeypatch):
    monkeypatch.setattr("shardline.artifacts.grouping.UNIT_BYTES", 4 << 20)
    rows = [{"text": f"{number} {'word ' * 2000}".strip(), "label": "x"} for number in range(2000)]
    assert project.write("big.jsonl", rows).set(split={"near_copies": "keep"}).build().units.built == 3
    assert project.pairs() == pairs_of(rows)
    by_threads = Project(project.folder / "other", project.raw).set(split={"near_copies": "keep"})
    by_threads.set(tokenizer={"num_proc": 3}).build()
    assert by_threads.shards() == project.shards()


def test_a_kernel_that_fails_its_check_is_discarded_for_the_whole_build(project, with_kernels, monkeypatch):
    calls = []

    def go_wrong_later(pieces, template, kept, ids, types, fill=encoder.fill_rows):
        fill(pieces, template, kept, ids, types)
        calls.append(None)
        ids += len(calls) > 3

    monkeypatch.setattr(encoder, "fill_rows", go_wrong_later)
    summary = project.write_day(1, make_rows(100, 1)).write_day(2, make_rows(100, 2)).build()
    assert summary.engines == {"reference": 200}
    assert "failed its check" in summary.notices[0]
    for row in project.rows():
        assert row["input_ids"] == auto_tokenizer()(row["text"], truncation=True, max_length=32)["input_ids"]


def test_a_file_that_changes_mid_build_fails_it(project):
    run = plan(load_spec(project.write("a.csv", make_rows(20)).spec_path()), "run")
    project.write("a.csv", make_rows(21))
    with pytest.raises(InputError, match=r"a\.csv was changed"):
        clean(run, [0])


def test_the_published_tokenizer_loads_and_can_be_built_with(project):
    project.write("a.csv", make_rows(20)).build()
    shards = project.shards()
    shutil.copytree(os.path.join(project.out, project.version().manifest.tokenizer.folder), project.folder / "copy")
    project.set(tokenizer={"name": "copy"}).build()
    assert project.shards() == shards


def test_a_folder_with_no_tokenizer_is_refused(project):
    with pytest.raises(SpecError, match=r"tokenizer\.name: cannot use"):
        project.write("a.csv", make_rows(20)).set(tokenizer={"name": "raw"}).build()


def test_a_damaged_copy_of_the_tokenizer_is_replaced(project):
    project.write_day(1, make_rows(20)).build()
    stored = Path(project.out, project.version().manifest.tokenizer.folder, "tokenizer.json")
    stored.write_text((whole := stored.read_text(encoding="utf-8")).replace('"parcel"', '"other"'), encoding="utf-8")
    project.write_day(2, make_rows(20, 2)).build()
    assert stored.read_text(encoding="utf-8") == whole


def test_a_second_spec_cannot_take_over_a_dataset(project):
    project.write("a.csv", make_rows(20)).write("b.csv", make_rows(20, 2)).build()
    project.set(name="renamed").build()
    with pytest.raises(SpecError, match="holds the dataset 'renamed'"):
        project.set(name="copied", source={"uri": f"{project.raw}/b.csv"}).build()


def test_the_specs_own_folder_is_not_a_glob(tmp_path):
    Project(tmp_path / "v 2").write("a.csv", make_rows(20, 1))
    project = Project(tmp_path / "v [12]").write("a.csv", make_rows(30))
    assert project.set(source={"uri": "raw", "exclude": tmp_path.name}).build().rows.read == 30
