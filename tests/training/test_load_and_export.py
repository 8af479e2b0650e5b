import json
import pickle
import runpy
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch

import shardline
from shardline.catalog.version import Version
from shardline.cli import main
from shardline.errors import DatasetError
from shardline.machine import in_cache
from shardline.training import columns, shard_cache
from shardline.training.exporting import export
from shardline.training.shard_cache import LocalShards
from tests.support.project import ROOT, auto_tokenizer, make_rows, write_chats
from tests.support.tiny_models import tiny_model
from tests.support.witness import watched

GPT2 = "openai-community/gpt2"


@pytest.fixture
def days(project):
    for day in (1, 2, 3):
        project.write_day(day, make_rows(50, day))
    project.build()
    return project


@pytest.fixture
def downloads(days, tmp_path, monkeypatch):
    """The shards read from the dataset, with a cache that starts empty."""
    monkeypatch.setenv("SHARDLINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shard_cache, "in_cache", in_cache)
    seen, read = [], Version.read
    monkeypatch.setattr(Version, "read", lambda version, file: seen.append(file.path) or read(version, file))
    return seen


def test_a_slice_downloads_only_its_shards(days, downloads):
    first = shardline.load(days.out, split="train[:10]").to_list()
    assert len(downloads) == 1
    rows = shardline.load(days.out)["train"].to_list()
    assert first == rows[:10]
    assert shardline.load(days.out, split="train[45:-3]+train[:0]").to_list() == rows[45:-3]
    with pytest.raises(DatasetError, match="'dev'"):
        shardline.load(days.out, split="dev")


def test_streaming_downloads_nothing_up_front(days, downloads):
    stream = shardline.load(days.out, streaming=True)["train"]
    assert not downloads
    whole = shardline.load(days.out)["train"]
    assert (list(stream), stream.features) == (whole.to_list(), whole.features)


def test_the_cache_is_shared_bounded_and_checked(days, downloads, monkeypatch):
    version = days.version()
    first, second, third = version.shards("train")
    with ThreadPoolExecutor(4) as pool:
        held, *others = pool.map(lambda _: LocalShards(version, [first]), range(4))
    assert downloads == [first.path]
    monkeypatch.setenv("SHARDLINE_CACHE_GB", "0")
    for each in (*others, released := LocalShards(version, [second])):
        each.close()
    LocalShards(version, [third]).close()
    assert (held.paths[0].exists(), released.paths[0].exists()) == (True, False)

    held.paths[0].write_bytes(b"cut off")
    assert len(shardline.load(days.out, split="train[:5]")) == 5
    Path(days.out, second.path).write_bytes(b"not the shard")
    with pytest.raises(DatasetError, match="is damaged"):
        shardline.load(days.out)


def test_the_results_of_map_last_as_long_as_their_process(days, downloads, tmp_path, monkeypatch):
    code = f"import shardline; shardline.load({days.out!r}, split='validation').map(lambda row: dict(n=0))"
    subprocess.run([sys.executable, "-c", code], check=True)
    (abandoned,) = (tmp_path / "cache").rglob("cache-*.arrow")
    counted = shardline.load(days.out, split="train").map(lambda row: {"n": len(row["input_ids"])})
    assert abandoned.exists()

    monkeypatch.setenv("SHARDLINE_CACHE_GB", "0")
    assert shardline.load(days.out, split="test").cleanup_cache_files() == 0
    assert not abandoned.exists()
    assert pickle.loads(pickle.dumps(counted)).to_list() == counted.to_list()  # as a worker gets it


def test_the_files_open_without_shardline(days, tmp_path, capsys):
    assert days.command("export", days.out, tmp_path / "export").returncode == 0
    exported, loaded = datasets.load_from_disk(tmp_path / "export"), shardline.load(days.out)
    assert (exported["test"].to_list(), exported["test"].features) == (
        loaded["test"].to_list(),
        loaded["test"].features,
    )
    assert auto_tokenizer(tmp_path / "export/tokenizer")("hello") == auto_tokenizer()("hello")
    assert main(["export", days.out, str(tmp_path / "export")]) != 0
    assert "not empty" in capsys.readouterr().err
    listed = datasets.Dataset.from_parquet(days.version().files("train"), cache_dir=tmp_path / "hf")
    assert listed.to_list() == loaded["train"].remove_columns("attention_mask").to_list()


@pytest.mark.parametrize("pack", [False, True])
def test_megatron_gets_whole_documents(project, tmp_path, pack):
    rows = make_rows(20)
    project.write("a.csv", rows).set(task={"kind": "text"}, split={"ratios": {"train": 1}})
    project.set(tokenizer={"name": GPT2, "max_length": 8, "pack": pack}).build()
    assert (
        list(shardline.load(project.out, split="train", streaming=True))
        == shardline.load(project.out)["train"].to_list()
    )
    assert main(["export", project.out, str(tmp_path / "out2"), "--megatron"]) == 0
    index, data = ((tmp_path / f"out2/train.{suffix}").read_bytes() for suffix in ("idx", "bin"))
    assert struct.unpack_from("<9sQBQQ", index) == (b"MMIDIDX\0\0", 1, 8, 20, 21)
    sizes, pointers = np.frombuffer(index, "<i4", 20, 34), np.frombuffer(index, "<i8", 20, 114)
    documents = [
        auto_tokenizer(GPT2).decode(np.frombuffer(data, "<u2", *place)) for place in zip(sizes, pointers, strict=True)
    ]
    assert sorted(documents) == sorted(row["text"] + "<|endoftext|>" for row in rows)


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_weighted_loss_is_the_same_under_gradient_accumulation(project, tmp_path, multi_label):
    from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

    project.write("a.csv", make_rows(32, labels=["a"] * 5 + ["b", "a,c"])).set(task={"multi_label": multi_label})
    version = project.version(project.set(split={"ratios": {"train": 1}}).build().version)
    train = shardline.load(project.out)["train"]
    collate = shardline.Collator.of(version)
    loss = shardline.weighted_loss(version)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = BertForSequenceClassification(
        BertConfig(num_labels=3, hidden_dropout_prob=0, attention_probs_dropout_prob=0, **sizes)
    )

    batch, weights = collate(list(train)), shardline.weight_tensor(version)
    labels = batch.pop("labels")
    whole = torch.nn.BCEWithLogitsLoss(pos_weight=weights) if multi_label else torch.nn.CrossEntropyLoss(weights)
    whole(model(**batch).logits, labels).backward()
    expected = (model.classifier.weight - model.classifier.weight.grad).detach()
    model.zero_grad()
    steps = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 8, "max_steps": 1, "max_grad_norm": 0}
    settings = TrainingArguments(tmp_path, optim="sgd", learning_rate=1, save_strategy="no", report_to="none", **steps)
    Trainer(model, settings, collate, train, compute_loss_func=loss).train()
    torch.testing.assert_close(model.classifier.weight.detach(), expected)


def test_the_weighted_loss_is_the_same_under_data_parallel(days, tmp_path, monkeypatch):
    """`Trainer` takes the same path as with two GPUs, and `DataParallel` runs the model whole."""
    from transformers import Trainer, TrainingArguments

    model, witness = watched(days.out)
    args = TrainingArguments(tmp_path, max_steps=2, use_cpu=True, save_strategy="no", gradient_accumulation_steps=2)
    monkeypatch.setattr(TrainingArguments, "n_gpu", 2)
    trainer = Trainer(model, **shardline.for_trainer(days.out, args))
    with witness:
        loss = trainer.train().training_loss
    assert isinstance(trainer.model_wrapped, torch.nn.DataParallel)
    assert (len(witness.examples), loss) == (64, pytest.approx(np.mean(witness.losses), rel=1e-4))


@pytest.mark.parametrize(
    ("pack", "settings", "harm"),
    [
        (True, {"max_length": 50}, "were cut"),
        (False, {"max_length": 50}, "were cut"),
        (False, {"max_length": 200, "packing": True, "packing_strategy": "wrapped"}, "packed again"),
        (True, {"max_length": 400, "packing": True, "packing_strategy": "wrapped"}, "for_trainer"),
    ],
)
def test_rows_that_trl_cut_or_packed_again_are_refused(project, tmp_path, pack, settings, harm):
    from trl import SFTConfig, SFTTrainer

    version = project.version(write_chats(project, pack).build().version)
    args = SFTConfig(tmp_path, max_steps=1, use_cpu=True, bf16=False, remove_unused_columns=False, **settings)
    rows, tokenizer = shardline.load(project.out, split="train"), auto_tokenizer(version.manifest.tokenizer.name)
    trainer = SFTTrainer(tiny_model("llama"), args, shardline.Collator.of(version), rows, processing_class=tokenizer)
    with pytest.raises(ValueError, match=harm):
        trainer.train()


def test_documents_that_were_cut_are_refused(project):
    project.write("a.csv", make_rows(20)).set(task={"kind": "text"}, tokenizer={"name": GPT2, "max_length": 16}).build()
    rows, collate = shardline.load(project.out, split="train").to_list(), shardline.Collator.of(project.version())
    assert collate(rows)["input_ids"].shape == (len(rows), 16)
    with pytest.raises(ValueError, match="were cut"):
        collate([{"input_ids": row["input_ids"][:12]} for row in rows])


def test_a_row_that_gave_a_token_to_its_documents_last_is_not_taken_for_cut(project):
    project.write("a.jsonl", [{"text": "a" + " a" * 15}])
    project.set(
        task={"kind": "text"}, tokenizer={"name": GPT2, "max_length": 16}, split={"ratios": {"train": 1}}
    ).build()
    batch = shardline.Collator.of(project.version())(shardline.load(project.out, split="train").to_list())
    assert sorted(batch["attention_mask"].sum(1).tolist()) == [2, 15]


def test_the_trainer_example(days, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["weighted_trainer.py", days.out, "--tiny", "--epochs", "1"])
    runpy.run_path(ROOT / "examples/weighted_trainer.py", run_name="__main__")
    assert set(json.loads(capsys.readouterr().out.splitlines()[-1])) == {"bad", "good"}


@pytest.mark.slow
def test_keras(days, cases):
    code = """if True:
        import json, sys, keras, shardline
        from shardline.training.keras import keras_class_weight, tf_dataset
        uri, layers = sys.argv[1], keras.layers
        inputs = {name: keras.Input([None], dtype="int64") for name in ("input_ids", "attention_mask")}
        vectors = layers.Embedding(31000, 2)(inputs["input_ids"] * inputs["attention_mask"])
        model = keras.Model(inputs, layers.GlobalAveragePooling1D()(vectors))
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        weights = keras_class_weight(shardline.open_version(uri))
        losses = model.fit(tf_dataset(uri, batch_size=8), epochs=2, class_weight=weights, verbose=0).history["loss"]
        sizes = [len(labels) for _, labels in tf_dataset(uri, batch_size=8, epochs=2, take=3)]
        versions = sys.argv[3:]
        firsts = [next(tf_dataset(sys.argv[2], each, batch_size=2).as_numpy_iterator()) for each in versions]
        shapes = keras.tree.map_structure(lambda each: f"{each.dtype} {each.ndim}", firsts)
        print(json.dumps([losses, sizes, shapes, sorted({"airflow", "torch", "numba"} & set(sys.modules))]))
    """
    versions = [cases[name].version for name in ("pairs", "seq2seq", "tags", "scores", "verdicts")]
    command = [sys.executable, "-c", code, days.out, versions[0].store.root, *(each.id for each in versions)]
    losses, sizes, shapes, imported = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    assert (losses[1] < losses[0], sizes, imported) == (True, [8] * 6, [])
    inputs = dict.fromkeys(["input_ids", "attention_mask"], "int64 2")
    assert shapes == [
        dict.fromkeys(["chosen_ids", "chosen_mask", "rejected_ids", "rejected_mask"], "int64 2"),
        [inputs, "int64 2"],
        [inputs, "int64 2"],
        [inputs, "float32 1"],
        [dict.fromkeys(["completion_ids", "completion_mask"], "int64 2"), "bool 1"],
    ]


def test_an_export_takes_only_the_versions_own_tokenizer(days, tmp_path):
    folder = Path(days.out, days.version().manifest.tokenizer.folder)
    (folder / "added_tokens.json").write_bytes(b'{"hello there": 30522}')
    export(days.version(), tmp_path / "export", megatron=False)
    assert auto_tokenizer(tmp_path / "export/tokenizer")("hello there") == auto_tokenizer()("hello there")

    auto_tokenizer(GPT2).backend_tokenizer.save(str(folder / "tokenizer.json"))
    with pytest.raises(DatasetError, match=r"tokenizer\.json is missing or damaged"):
        export(days.version(), tmp_path / "second", megatron=False)
    (folder / "tokenizer.json").unlink()
    days.build()
    export(days.version(), tmp_path / "second", megatron=False)


def test_many_classes_become_multi_hot_only_as_rows_are_read(project, tmp_path, monkeypatch):
    rows = [row | {"label": [f"c{n:04}", "common"]} for n, row in zip(cycle(range(30)), make_rows(120))]
    project.write("a.jsonl", rows).set(task={"multi_label": True}, split={"ratios": {"train": 1}}).build()
    manifest = project.version().manifest
    for count, late in [(1000, 0), (1001, 1001)]:
        assert columns.late_classes(manifest.model_copy(update={"labels": list(map(str, range(count)))})) == late
    # Cached in the other form first, which must not be taken for this one.
    assert len(shardline.load(project.out, split="train").data["labels"][0]) == 31
    monkeypatch.setattr(columns, "_MOST_STORED_CLASSES", 30)
    version, train = project.version(), shardline.load(project.out)["train"]
    given = {row["text"]: row["label"] for row in rows}
    expected = [[float(label in given[text]) for label in version.labels] for text in train["text"]]
    assert len(train.data["labels"][0]) == 2
    assert train[:]["labels"] == train.map(lambda row: row)[:]["labels"] == expected
    assert [list(row["labels"]) for row in shardline.load(project.out, split="train", streaming=True)] == expected
    assert next(iter(shardline.Loader(project.out, batch_size=120, shuffle=False)))["labels"].tolist() == expected

    export(version, tmp_path / "export", megatron=False)
    for form in (train, train.with_format("torch"), datasets.load_from_disk(tmp_path / "export")["train"]):
        assert shardline.Collator.of(version)(list(form))["labels"].tolist() == expected
