import json
import pickle

import pytest
import torch
from transformers import DataCollatorWithFlattening, Trainer, TrainingArguments

import shardline
from shardline import Collator, Loader
from shardline.cli import main
from shardline.training import model_watch
from tests.support.project import Project, make_rows
from tests.support.tiny_models import FLASH, tiny_model, use_flash_attention, use_hybrid_kernels

UNPACK = "tokenizer.pack: false"


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("packed"))
    project.write("a.jsonl", [{"instruction": row["text"][:40], "output": row["label"]} for row in make_rows(40)])
    project.set(task={"kind": "instruction", "prompt": "plain"}, split={"ratios": {"train": 1}}, output={"keep": None})
    project.set(tokenizer={"name": "openai-community/gpt2", "max_length": 48, "pack": True}).build()
    return project


@pytest.fixture(scope="module")
def rows(packed):
    return packed.rows()


@pytest.fixture
def collate(packed):
    return Collator.of(packed.version())


@pytest.fixture(autouse=True)
def unwatched():
    """No test may owe its refusal to the one before."""
    model_watch.stop()
    yield
    model_watch.stop()


def examples_of(rows):
    columns = [
        [part.tolist() for row in rows for part in torch.tensor(row[name]).split(row["seq_lengths"])]
        for name in ("input_ids", "labels")
    ]
    return [{"input_ids": ids, "labels": labels} for ids, labels in zip(*columns, strict=True)]


def described(batch):
    return {name: (each.dtype, each.tolist()) if torch.is_tensor(each) else repr(each) for name, each in batch.items()}


def flattened(examples):
    flatten = DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)
    return described(flatten(examples) | {"use_cache": False})


def trainer_of(model, data, collate, folder, **settings):
    settings |= {"max_steps": 2, "per_device_train_batch_size": 2, "save_strategy": "no", "use_cpu": True}
    return Trainer(model, TrainingArguments(folder, remove_unused_columns=False, **settings), collate, data)


def test_a_batch_is_what_the_flattening_collator_gives(collate, rows):
    assert described(collate(rows[:3])) == flattened(examples_of(rows[:3]))


def test_padding_is_a_sequence_of_its_own(packed, rows):
    examples, pad_id = examples_of(rows[:3]), packed.version().manifest.tokenizer.pad_id
    missing = 256 - sum(len(each["input_ids"]) for each in examples)
    padding = {"input_ids": [pad_id] * missing, "labels": [-100] * missing}
    assert described(Collator.of(packed.version(), 256)(rows[:3])) == flattened([*examples, padding])


@pytest.mark.parametrize("batching", [{"batch_size": 6}, {"batch_tokens": 300}])
@pytest.mark.parametrize("world", [1, 3])
def test_each_rank_gets_one_flat_row_of_whole_examples(packed, rows, batching, world):
    expected, seen = {tuple(each["input_ids"]): each for each in examples_of(rows)}, []
    loaders = [Loader(packed.out, drop_last=False, rank=rank, world_size=world, **batching) for rank in range(world)]
    for step in zip(*loaders, strict=True):
        assert sum(batch["input_ids"].numel() for batch in step) <= 300
        for batch in step:
            parts = [tuple(ids.tolist()) for ids in batch["input_ids"][0].split(batch["cu_seq_lens_q"].diff().tolist())]
            assert described(batch) == flattened([{k: list(v) for k, v in expected[ids].items()} for ids in parts])
            seen += parts
    assert sorted(seen) == sorted(expected)


@pytest.mark.parametrize("multiple", [1, 8])
def test_the_filler_is_one_sequence_of_padding(packed, multiple):
    options = {"batch_size": 64, "drop_last": False, "rank": 0, "world_size": 64, "pad_to_multiple_of": multiple}
    (filler,) = Loader(packed.out, fill_empty=True, **options)
    assert described(filler) == flattened([{"input_ids": [50256] * multiple, "labels": [-100] * multiple}])


def test_preview_shows_the_flat_row(packed, capsys):
    assert main(["preview", str(packed.spec_path())]) == 0
    assert "Batch seq_idx, 1 by " in capsys.readouterr().out
    assert main(["preview", str(packed.spec_path()), "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["batch"]["position_ids"]) == 1


@pytest.mark.parametrize("attention", ["eager", "sdpa", FLASH])
@pytest.mark.parametrize("name", ["llama", "mixtral", "lfm2", "qwen3_5_text"])
def test_logits_packed_are_logits_alone(packed, rows, monkeypatch, name, attention):
    use_flash_attention(monkeypatch)
    use_hybrid_kernels(monkeypatch)
    model = tiny_model(name, attention, initializer_range=0.2).eval()
    assert model.config.use_cache
    with torch.no_grad():
        alone = torch.cat([model(torch.tensor([each["input_ids"]])).logits[0] for each in examples_of(rows[:2])])
        together = model(**Collator.of(packed.version(), 16)(rows[:2])).logits[0]
    assert (together[: len(alone)] - alone).abs().max() < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", ["bloom", "mamba", "minimax", "openai-gpt", "roberta"])
def test_a_loop_stops_if_the_model_leaks(packed, name, dtype):
    model, batch = tiny_model(name).to(dtype), next(iter(Loader(packed.out, batch_size=1)))
    for _ in range(2):
        with pytest.raises(ValueError, match=f"{name} model does not keep.*{UNPACK}"):
            model(**batch)


@pytest.mark.parametrize("name", ["lfm2", "qwen3_5_text"])
def test_a_hybrid_without_its_kernels_is_given_both_fixes(collate, rows, name):
    with pytest.raises(ValueError, match=f"(?s)causal.conv1d.*{UNPACK}"):
        tiny_model(name)(**collate(rows[:2]))


def test_trainer_stops_before_a_step_if_the_model_leaks(packed, collate, tmp_path):
    model = tiny_model("bloom")
    with pytest.raises(ValueError, match=UNPACK):
        trainer_of(model, shardline.load(packed.out, split="train"), collate, tmp_path).train()
    assert all(each.grad is None for each in model.parameters())


def test_the_check_leaves_no_trace_on_training(packed, collate, tmp_path, monkeypatch):
    def loss():
        data = shardline.load(packed.out, split="train")
        return (
            trainer_of(tiny_model("gpt2"), data, collate, tmp_path, activation_checkpointing=True).train().training_loss
        )

    checked = loss()
    assert not torch.nn.modules.module._global_forward_pre_hooks
    monkeypatch.setattr(model_watch, "start", lambda: None)
    assert loss() == checked


def test_a_stream_that_trainer_slices_is_refused_where_that_matters(packed, collate, tmp_path, monkeypatch):
    def train(attention, **settings):
        stream = shardline.load(packed.out, split="train", streaming=True)
        return trainer_of(tiny_model("llama", attention), stream, collate, tmp_path, **settings).train().training_loss

    use_flash_attention(monkeypatch)
    with pytest.raises(ValueError, match="for_trainer"):
        train(FLASH)
    assert train(FLASH, accelerator_config={"dispatch_batches": False}) == pytest.approx(train("sdpa"))


@pytest.mark.parametrize("names", [["input_ids"], ["input_ids", "position_ids"]])
def test_a_loop_that_passes_too_little_of_the_batch_stops(collate, rows, names):
    model, batch = tiny_model("llama"), collate(rows[:2])
    with pytest.raises(ValueError, match=r"model\(\*\*batch\)"):
        model(**{name: batch[name] for name in names})
    enough = {name: batch[name] for name in ("input_ids", "labels", "position_ids", "use_cache")}
    assert model(**enough).loss == model(**batch).loss


def test_a_leaky_model_may_run_on_other_input_and_is_found_after_a_sound_one(collate, rows):
    sound, leaky, batch = tiny_model("llama"), tiny_model("bloom"), collate(rows[:2])
    assert leaky(torch.tensor([[1, 2, 3]])).logits.isfinite().all()
    with torch.no_grad():
        sound(**batch)
    with pytest.raises(ValueError, match=UNPACK):
        leaky(**batch)
    assert not leaky._forward_hooks


def test_a_model_is_found_when_workers_make_the_batches(collate, rows):
    batch = collate(rows[:2])
    tiny_model("llama")(**batch)
    assert pickle.loads(pickle.dumps(collate)) == collate
    with pytest.raises(ValueError, match=UNPACK):
        tiny_model("bloom")(**batch)


def test_data_parallel_is_refused(collate, rows):
    class OnTwoDevices(torch.nn.DataParallel):
        def forward(self, **batch):
            return self.module(**batch)

    model = OnTwoDevices(tiny_model("llama"))
    model.device_ids = [0, 1]
    with pytest.raises(ValueError, match="torchrun"):
        model(**collate(rows[:2]))


def test_a_model_can_be_checked_with_no_batch():
    shardline.check_packing(tiny_model("mixtral").bfloat16())
    with pytest.raises(ValueError, match=UNPACK):
        shardline.check_packing(tiny_model("mamba"))
