"""Whatever reads a version goes by its declared columns, also in shapes that no task makes."""

import html
import json
import re

import datasets
import mlcroissant
import numpy as np
import pytest
import torch
from accelerate import Accelerator
from huggingface_hub import DatasetCard
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoModelForTokenClassification, TrainingArguments

import shardline
from shardline import Collator
from shardline.catalog.verifying import problems_of
from shardline.errors import DatasetError
from shardline.report.card import render_card, render_croissant
from shardline.report.page import render_report
from shardline.training.exporting import export
from shardline.training.shard_cache import LocalShards, mapped
from tests.support.project import auto_tokenizer
from tests.training.shapes import MAX_LENGTH, PAD, SHAPES, TAGS

LABELLED_BY_TOKEN = ("seq2seq", "tags")
DTYPES = {"float": "float32", "bool": "bool"}


@pytest.fixture(params=SHAPES)
def case(request, cases):
    return cases[request.param]


def with_masks(case, row):
    masks = {
        each.attention_mask: [1] * len(row[each.name]) for each in SHAPES[case.name].columns if each.attention_mask
    }
    return row | masks


def padded_by_hand(case, rows, multiple=1):
    batch, rows = {}, [with_masks(case, row) for row in rows]
    for name, arrow_type in SHAPES[case.name].loaded.items():
        values = [row[name] for row in rows]
        if arrow_type.startswith("list"):
            width = -(-max(1, *map(len, values)) // multiple) * multiple
            padding = {"ids": PAD, "mask": 0, "labels": -100}[name.split("_")[-1]]
            values = [each + [padding] * (width - len(each)) for each in values]
        batch[name] = DTYPES.get(arrow_type, "int64"), values
    return batch


def described(batch):
    arrays = {name: np.asarray(each) for name, each in batch.items() if hasattr(each, "dtype")}
    return {name: (str(each.dtype), each.tolist()) for name, each in arrays.items()}


def test_loading_streaming_and_exporting(case, tmp_path):
    export(case.version, tmp_path / "export", megatron=False)
    for form in (case.load(), case.load(streaming=True), datasets.load_from_disk(tmp_path / "export")):
        for split, rows in case.rows.items():
            types = [(field.name, str(field.type)) for field in form[split].features.arrow_schema]
            assert types == [*SHAPES[case.name].loaded.items(), ("key", "string")]
            assert list(form[split]) == [with_masks(case, row) for row in rows]
    with pytest.raises(DatasetError, match="without --megatron"):
        export(case.changed(examples_continue=True), tmp_path / "megatron", megatron=True)


@pytest.mark.parametrize("multiple", [1, 8])
def test_collating_pads_each_sequence_on_its_own(case, multiple):
    collate, train = Collator.of(case.version, multiple), case.load(split="train")
    for start, stop in [(0, 1), (1, 2), (2, 9)]:
        expected = padded_by_hand(case, case.rows["train"][start:stop], multiple)
        for form in (train, train.with_format("torch")):
            assert described(collate([form[number] for number in range(start, stop)])) == expected
    with pytest.raises(ValueError, match="remove_unused_columns"):
        collate([{"key": "0-0"}])


@pytest.mark.parametrize("batching", [{"batch_size": 6}, {"batch_size": 6, "by_length": True}, {"batch_tokens": 130}])
def test_the_loader_gives_each_row_once_with_the_steps_counts(case, batching):
    loaders = [case.loader(rank=rank, world_size=2, counts=True, pad_to_multiple_of=2, **batching) for rank in (0, 1)]
    steps, seen = len(loaders[0]), []
    for step in zip(*loaders, strict=True):
        rows = case.with_keys(key for batch in step for key in batch["key"])
        whole = padded_by_hand(case, rows, 2)
        sequences = [name for name in whole if name.endswith("_ids")] + (["labels"] if case.name == "seq2seq" else [])
        assert sum(np.size(whole[name][1]) for name in sequences) <= batching.get("batch_tokens", np.inf)
        if case.name in LABELLED_BY_TOKEN:
            tokens = items = sum(label != -100 for row in rows for label in row["labels"])
        else:
            tokens, items = sum(len(row[name]) for row in rows for name in sequences), len(rows)
        for batch in step:
            assert described(batch) == padded_by_hand(case, case.with_keys(batch["key"]), 2)
            assert (batch["step_rows"], batch["step_tokens"]) == (len(rows), tokens)
            assert batch["num_items_in_batch"] == items / 2
        seen.append(rows)
    assert len(seen) == steps
    assert sorted(row["key"] for rows in seen for row in rows) == sorted(row["key"] for row in case.rows["train"])


def test_a_token_budget_must_hold_every_sequence_of_a_row(cases):
    with pytest.raises(ValueError, match=f"at least {3 * MAX_LENGTH},"):
        cases["triples"].loader(batch_tokens=3 * MAX_LENGTH - 1)


def test_a_filler_row_needs_labels_that_can_be_ignored(case):
    options = {"batch_size": 48, "rank": 0, "world_size": 48, "pad_to_multiple_of": 2}
    (empty,) = case.loader(fill_empty=False, **options)
    assert {name: len(each) for name, each in empty.items()} == dict.fromkeys([*SHAPES[case.name].loaded, "key"], 0)
    if case.name in LABELLED_BY_TOKEN:
        (filler,) = case.loader(**options)
        expected = {"input_ids": [[PAD, PAD]], "attention_mask": [[1, 1]], "labels": [[-100, -100]]}
        assert described(filler) == {name: ("int64", values) for name, values in expected.items()}
        return
    for given in ({}, {"fill_empty": True}):
        with pytest.raises(ValueError, match="no label that every loss ignores"):
            list(case.loader(**options, **given))


def test_rows_that_even_out_an_evaluation_get_no_false_label(case):
    (step,) = case.loader(split="test", batch_size=6, rank=1, world_size=2).prepared_steps(even=True)
    expected = padded_by_hand(case, [case.rows["test"][number] for number in (3, 4, 4)])
    if case.name in LABELLED_BY_TOKEN:
        labels = expected["labels"][1]
        labels[-1] = [-100] * len(labels[-1])
    assert described(step.batch) == expected
    (batch,) = shardline.prepare(Accelerator(cpu=True), case.loader(split="test", batch_size=6))
    assert described(batch) == padded_by_hand(case, case.rows["test"])


def test_for_trainer_gives_each_row_once(case, tmp_path):
    args = TrainingArguments(tmp_path, use_cpu=True, per_device_train_batch_size=5)
    given = shardline.for_trainer(case.version.store.root, args, case.version.id)
    assert ("compute_loss_func" in given) == (case.name == "tags")
    places = given["train_dataset"]
    batch = described(given["data_collator"]([places[number] for number in range(len(places))]))
    expected = padded_by_hand(case, case.rows["train"])
    assert len(places) == 25
    assert sorted(zip(*(batch[name][1] for name in expected), strict=True)) == sorted(
        zip(*(values for _, values in expected.values()), strict=True)
    )


def test_models_take_the_batches(cases):
    sizes = {"vocab_size": 3000, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    t5 = AutoModelForSeq2SeqLM.from_config(AutoConfig.for_model("t5", decoder_start_token_id=0, d_ff=8, **sizes))
    (batch,) = cases["seq2seq"].loader(batch_size=24)
    del batch["key"]
    assert t5(**batch).loss.isfinite()

    tags, bert = cases["tags"], AutoModelForTokenClassification.from_config(AutoConfig.for_model("bert", **sizes))
    batch = Collator.of(tags.version)(list(tags.load(split="train")))
    logits, labels = bert(**batch).logits, batch["labels"]
    tagged = labels != -100
    by_token = torch.nn.functional.cross_entropy(logits[tagged], labels[tagged], reduction="none")
    expected = (by_token * torch.tensor([1.5, 0.75])[labels[tagged]]).mean()
    torch.testing.assert_close(shardline.weighted_loss(tags.version)(logits, labels), expected)
    with pytest.raises(DatasetError, match="no classes"):
        shardline.weighted_loss(cases["scores"].version)


def test_one_shard_is_cached_apart_for_each_declaration(cases):
    pairs = cases["pairs"]
    first, *others = pairs.version.manifest.columns
    renamed = pairs.changed(columns=[first.model_copy(update={"attention_mask": "other"}), *others])
    for version, mask in [(pairs.version, "chosen_mask"), (renamed, "other")]:
        local = LocalShards(version, version.shards("test"))
        assert mapped(local.paths[0]).column_names[1] == mask
        local.close()


def test_verifying(case):
    manifest = case.version.manifest
    assert list(problems_of(case.version)) == []
    first, *others = manifest.shards
    for count in ("tokens", "rows"):
        (problem,) = problems_of(case.changed(shards=[first.model_copy(update={count: 1}), *others]))
        assert "rows or tokens" in problem
    for change in ({"name": "absent"}, {"per": "token"}):
        columns = [*manifest.columns[:-1], manifest.columns[-1].model_copy(update=change)]
        assert "columns that the manifest declares" in next(problems_of(case.changed(columns=columns)))


@pytest.mark.parametrize("counts", [{"read": 30}, {"read": 30, "kept": 30}])
def test_verifying_that_every_record_is_accounted_for(cases, counts):
    rows = cases["pairs"].version.manifest.rows
    (problem,) = problems_of(cases["pairs"].changed(rows=rows.model_copy(update=counts)))
    assert "records read" in problem


def test_verifying_labels_by_token(cases):
    weights = cases["tags"].version.manifest.class_weights
    wrong = weights.model_copy(update={"counts": weights.counts | {"test": [1, 1]}})
    (problem,) = problems_of(cases["tags"].changed(class_weights=wrong))
    assert "counts of classes" in problem

    ids, labels, key = cases["seq2seq"].version.manifest.columns
    misaligned = cases["seq2seq"].changed(columns=[ids, labels.model_copy(update={"follows": "input_ids"}), key])
    assert "columns that the manifest declares" in next(problems_of(misaligned))


def test_the_report_shows_every_sequence_and_label(case):
    page = render_report(case.version, None)
    shown = re.findall(r'<p class="item"><b>(.*?)</b> <span class="soft">([^<]*) tokens</span><br>\n(.*?)</p>', page)
    sequences = [each.name for each in case.version.manifest.sequences]
    expected = [(row, name) for row in case.rows["test"][:4] for name in sequences]
    for (labels, title, spans), (row, name) in zip(shown, expected, strict=True):
        assert title == (f"{name}: " if len(sequences) > 1 else "") + str(len(row[name]))
        value = {"scores": lambda r: f"{r['labels']:g}", "verdicts": lambda r: str(r["label"])}.get(case.name)
        assert labels.replace("<wbr>", "") == (value(row) if value else "")
        tokens = re.findall(r'<span class="token(.*?)" title="(\d+)">(.*?)(?:<sub>(.*?)</sub>)?</span>', spans)
        tags = row["labels"] if case.name == "tags" else [-100] * len(row[name])
        assert [("trained" in style, int(each), html.unescape(text), tag) for style, each, text, tag in tokens] == [
            (
                name == "labels" or tag >= 0,
                each,
                auto_tokenizer().convert_ids_to_tokens(each),
                [*TAGS, ""][max(tag, -1)],
            )
            for each, tag in zip(row[name], tags, strict=True)
        ]
    assert ("not trained on" in page) == (case.name in LABELLED_BY_TOKEN)


def test_the_card_and_the_metadata(case, tmp_path):
    manifest, shape = case.version.manifest, SHAPES[case.name]
    card = DatasetCard(render_card(manifest, "out"))
    assert card.data.task_categories == [shape.hub_task]
    assert ("| Training tokens |" in card.text) == ("## Classes" in card.text) == (case.name == "tags")
    assert ("tokens a row" in card.text) == (len(manifest.sequences) == 1)

    (path := tmp_path / "croissant.json").write_text(render_croissant(manifest, "out"), encoding="utf-8")
    assert len(mlcroissant.Dataset(path).metadata.record_sets) == 2
    fields = json.loads(path.read_bytes())["recordSet"][0]["field"]
    scalars = {"float": "sc:Float", "bool": "sc:Boolean", "string": "sc:Text"}
    assert [(field["@id"], field["dataType"], field["repeated"]) for field in fields] == [
        (f"train/{name}", scalars.get(arrow_type, "sc:Integer"), arrow_type not in scalars)
        for name, arrow_type in (shape.loaded | {"key": "string"}).items()
        if not name.endswith("mask")
    ]
