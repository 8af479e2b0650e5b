import json
import zlib
from collections import Counter
from itertools import chain, islice, repeat

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import shardline
from shardline import Loader
from shardline.errors import DatasetError
from shardline.training import partitioning
from tests.support.project import ROOT, Project, make_rows

BATCHINGS = [{"batch_size": 12}, {"batch_size": 12, "by_length": True}, {"batch_tokens": 300}]
FORKED = {"num_workers": 2, "multiprocessing_context": "fork"}


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    """Six days, each of one class."""
    project = Project(tmp_path_factory.mktemp("loader"))
    for day in range(1, 7):
        project.write_day(day, make_rows(40 + day, day, [f"class {day}"]))
    return project.build().uri


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(partitioning, "_WINDOW_TOKENS", 1)
    return {"window_shards": 2}


def rows_of(batch):
    return [
        tuple(ids[mask == 1].tolist()) for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]


def global_batches(uri, world, state=None, steps=None, epochs=2, **options):
    """The rows of each step over all ranks, and the state after the last."""
    by_rank = []
    for rank in range(world):
        loader = Loader(uri, rank=rank, world_size=world, **options)
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        batches = (batch for _ in range(loader.epoch, epochs) for batch in loader)
        by_rank.append(list(map(rows_of, islice(batches, steps))))
        assert all(by_rank[-1])
    return [[row for share in step for row in share] for step in zip(*by_rank, strict=True)], loader.state_dict()


@pytest.mark.parametrize("batching", BATCHINGS)
def test_resuming_again_and_again_on_other_ranks_gives_the_unbroken_run(uri, small_windows, batching):
    options = small_windows | batching
    unbroken, _ = global_batches(uri, 1, workers=0, **options)
    first_epoch, _ = global_batches(uri, 1, epochs=1, **options)
    resumed, state = [], None
    for world, steps in [(2, 3), (3, 1), (4, len(first_epoch) - 4), (1, 0), (2, 5), (3, None)]:
        batches, state = global_batches(uri, world, state, steps, workers=2, **options)
        resumed += batches
    assert resumed == unbroken
    assert max(Counter(row for batch in first_epoch for row in batch).values()) == 1
    assert first_epoch != unbroken[len(first_epoch) :]


@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize("world", [1, 3])
def test_evaluation_sees_each_row_once(uri, batching, world):
    batches, _ = global_batches(uri, world, epochs=1, split="test", **batching)
    expected = shardline.load(uri, split="test")["input_ids"]
    assert sorted(row for batch in batches for row in batch) == sorted(map(tuple, expected))


def test_batches_mix_shards_and_equal_the_collators(uri):
    loader = Loader(uri, batch_size=32)
    batches, train = list(loader), {tuple(row["input_ids"]): row for row in shardline.load(uri, split="train")}
    assert (len(batches), loader.epoch) == (len(loader), 1)
    assert all(len(set(batch["labels"].tolist())) >= 4 for batch in batches)
    expected = shardline.Collator.of(loader.version)([train[row] for row in rows_of(batches[0])])
    assert {name: each.tolist() for name, each in batches[0].items()} == {
        n: each.tolist() for n, each in expected.items()
    }


@given(st.lists(st.integers(1, 20), min_size=4, max_size=200), st.integers(80, 300), st.booleans())
def test_a_token_budget_is_kept_and_every_rank_gets_a_row(lengths, tokens, shuffle):
    lengths = np.array(lengths)
    batches = partitioning.batches_of(lengths[None], partitioning.Batching(0, shuffle, True, False, 8, 0, tokens), 0, 0)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(batch) >= 2 and len(batch) * lengths[batch].max() <= tokens for batch in batches)


def test_a_state_of_another_version_or_batching_is_refused(project):
    state = Loader(project.write_day(1, make_rows(40)).build().uri, batch_size=4).state_dict()
    with pytest.raises(DatasetError, match="another split, seed or batching"):
        Loader(project.out, batch_size=8).load_state_dict(state)
    with pytest.raises(DatasetError, match=f"pass version='{state['version']}'"):
        Loader(project.write_day(2, make_rows(40, 2)).build().uri, batch_size=4).load_state_dict(state)


def test_the_loader_resamples_as_load_does(project):
    project.write_day(1, make_rows(60, 1, "aaaab")).write_day(2, make_rows(60, 2, "aaaab"))
    batches, _ = global_batches(
        project.set(balance={"resample": "over"}).build().uri, 2, epochs=1, batch_size=8, drop_last=False
    )
    expected = shardline.load(project.out, split="train")["input_ids"]
    assert sorted(row for batch in batches for row in batch) == sorted(map(tuple, expected))


@pytest.mark.parametrize("form", ["classes", "text", "packed"])
def test_a_rank_with_no_row_can_take_the_step_and_adds_nothing(project, form):
    from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, BertConfig, GPT2Config

    project.write("a.csv", make_rows(3, labels="ab")).set(split={"ratios": {"train": 1}})
    if form == "classes":
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
        model = AutoModelForSequenceClassification.from_config(BertConfig(**sizes))
    else:
        project.set(task={"kind": "text"}, tokenizer={"name": "openai-community/gpt2", "pack": form == "packed"})
        model = AutoModelForCausalLM.from_config(GPT2Config(n_embd=8, n_layer=1, n_head=1))
    options = {"batch_size": 8, "drop_last": False, "rank": 0, "world_size": 8, "pad_to_multiple_of": 4}
    (empty,) = Loader(project.build().uri, fill_empty=False, **options)
    assert len(empty["input_ids"]) == 0

    (filler,) = Loader(project.out, **options)
    assert filler.keys() == empty.keys()
    model(**filler).loss.backward()
    assert all(torch.equal(each.grad, torch.zeros_like(each)) for each in model.parameters())


@pytest.mark.parametrize("pack", [False, True])
def test_counts_leave_out_the_first_token_of_each_sequence(project, pack):
    tokenizer = {"name": "openai-community/gpt2", "max_length": 24, "pack": pack}
    project.write("a.csv", make_rows(20)).set(task={"kind": "text"}, tokenizer=tokenizer).build()
    for batch in Loader(project.out, batch_size=4, counts=True):
        trained = batch["position_ids"] > 0 if pack else batch["attention_mask"] == 1
        assert torch.equal(batch["labels"], torch.where(trained, batch["input_ids"], -100))
        assert batch["step_tokens"] == batch["num_items_in_batch"] == trained[:, 1:].sum()


def test_multi_label_data_counts_every_class_and_has_no_filler(project):
    project.write("a.csv", make_rows(20, labels=["a", "a,b"])).set(task={"multi_label": True})
    with pytest.raises(ValueError, match="two rows a rank"):
        Loader(project.build().uri, batch_size=2, fill_empty=True)
    batch = next(iter(Loader(project.out, batch_size=6, counts=True, rank=0, world_size=2)))
    assert batch["num_items_in_batch"] == batch["labels"].numel() == 6


def rows_of_pass(batches):
    return list(map(rows_of, batches))


@pytest.mark.parametrize(("split", "taken", "epoch"), [("test", 3, 1), ("train", 1, 0), ("train", 3, 1)])
def test_a_pass_after_one_that_was_broken_off_is_a_whole_epoch(uri, split, taken, epoch):
    loader, fresh = (Loader(uri, split=split, batch_size=4) for _ in range(2))
    assert len(list(islice(loader, taken))) == taken
    fresh.set_epoch(epoch)
    assert rows_of_pass(loader) == rows_of_pass(fresh)


def test_a_look_at_one_batch_keeps_the_place_of_a_loaded_state(uri):
    first, second = (Loader(uri, batch_size=12) for _ in range(2))
    batches = iter(first)
    assert len(list(islice(batches, 4))) == 4
    second.load_state_dict(first.state_dict())
    next(iter(second))
    second.set_epoch(0)
    assert rows_of_pass(second) == rows_of_pass(batches)


@pytest.mark.parametrize("multiple", [8, 128])
def test_a_token_budget_counts_padding_and_has_a_length(uri, small_windows, multiple):
    loader = Loader(uri, batch_tokens=512, pad_to_multiple_of=multiple, **small_windows)
    for _ in range(2):
        steps, sizes = len(loader), [batch["input_ids"].numel() for batch in loader]
        assert (steps, max(sizes) <= 512) == (len(sizes), True)


def test_a_token_budget_may_be_one_full_row_a_rank(uri):
    batches, _ = global_batches(uri, 1, epochs=1, batch_tokens=32)
    assert sum(map(len, batches)) == len(shardline.load(uri, split="train"))
    assert len(Loader(uri, batch_tokens=64, rank=0, world_size=2))
    with pytest.raises(ValueError, match="at least 64"):
        Loader(uri, batch_tokens=63, rank=0, world_size=2)


def test_batches_carry_kept_columns(uri):
    texts = {tuple(row["input_ids"]): row["text"] for row in shardline.load(uri, split="train")}
    for batch in Loader(uri, batch_size=16, keep=["text"], rank=1, world_size=2):
        assert batch["text"] == [texts[row] for row in rows_of(batch)]
    with pytest.raises(ValueError, match=r"output\.keep"):
        Loader(uri, batch_size=16, keep=["id"])


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ("RANK=1 WORLD_SIZE=2", (1, 2)),
        ("SLURM_PROCID=2 SLURM_NTASKS=3", (2, 3)),
        ("SLURM_PROCID=1 SLURM_NTASKS=2 RANK=3 WORLD_SIZE=4", (3, 4)),
        ("SLURM_PROCID=0 SLURM_NTASKS=2 ENVIRONMENT=BATCH", (0, 1)),
        ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2", (1, 2)),
        ("WORLD_SIZE=2", "RANK is not set"),
        ("RANK=1", "WORLD_SIZE is not set"),
        ("RANK=2 WORLD_SIZE=2", "no rank 2 among 2"),
    ],
)
def test_ranks_are_settled_as_a_pass_begins(uri, monkeypatch, variables, place):
    loader = Loader(uri, batch_size=12)
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    if isinstance(place, str):
        with pytest.raises(ValueError, match=place):
            list(loader)
    else:
        assert rows_of_pass(loader) == rows_of_pass(Loader(uri, batch_size=12, rank=place[0], world_size=place[1]))


def test_loaders_made_before_the_process_group_agree_on_latest(project):
    early = Loader(project.write_day(1, make_rows(40)).build().uri, batch_size=4)
    first, late = early.version.id, Loader(project.write_day(2, make_rows(40, 2)).build().uri, batch_size=4)
    assert late.version.id != first
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=torch.distributed.HashStore())
    try:
        assert rows_of_pass(early) == rows_of_pass(late)
        assert late.state_dict()["version"] == first
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize(
    "workers",
    [{}, FORKED, FORKED | {"persistent_workers": True}, {"num_workers": 1}],
    ids=["none", "forked", "persistent", "default"],
)
def test_a_dataloader_gives_the_loaders_own_epochs(uri, workers):
    alone, loader = (Loader(uri, batch_size=12) for _ in range(2))
    wrapped = DataLoader(loader, batch_size=None, **workers)
    for _ in range(1 if workers == {"num_workers": 1} else 3):
        assert (len(wrapped), rows_of_pass(wrapped)) == (len(alone), rows_of_pass(alone))
        assert loader.state_dict() == alone.state_dict()
    with pytest.raises(ValueError, match="batch_size=None"):
        list(DataLoader(loader))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("workers", [{}, FORKED], ids=["none", "forked"])
@pytest.mark.parametrize("done", [1, 8, 14, 17])
def test_a_stateful_dataloader_resumes(uri, small_windows, workers, done):
    def wrapped():
        return StatefulDataLoader(Loader(uri, batch_size=14, **small_windows), batch_size=None, **workers)

    def endless(batches):
        return chain.from_iterable(repeat(batches))

    expected = rows_of_pass(islice(endless(Loader(uri, batch_size=14, **small_windows)), 45))
    first, second = wrapped(), wrapped()
    seen = rows_of_pass(islice(endless(first), done))
    second.load_state_dict(first.state_dict())
    assert seen + rows_of_pass(islice(endless(second), 45 - done)) == expected


def test_states_of_format_1_resume():
    folder = ROOT / "tests/stored/format_1_loader"
    for case in json.loads((folder / "states.json").read_text()):
        loader = Loader(folder, **case["options"])
        loader.load_state_dict(case["state"])
        epochs = [[zlib.crc32(batch["input_ids"].numpy().tobytes()) for batch in loader] for _ in range(2)]
        assert epochs == case["following"]
