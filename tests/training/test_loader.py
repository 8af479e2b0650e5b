import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import shardline
from shardline import Loader
from shardline.errors import DatasetError
from shardline.training import partitioning
from tests.support.project import Project, make_rows

BATCHINGS = [{"batch_size": 12}, {"batch_size": 12, "by_length": True}, {"batch_tokens": 300}]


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
    batches = partitioning.batches_of(lengths, partitioning.Batching(0, shuffle, True, False, 8, 0, tokens), 0, 0)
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
    with pytest.warns(UserWarning, match="fill_empty"):
        (empty,) = Loader(project.build().uri, **options)
    assert len(empty["input_ids"]) == 0

    (filler,) = Loader(project.out, fill_empty=True, **options)
    assert filler.keys() == empty.keys()
    model(**filler).loss.backward()
    assert all(torch.equal(each.grad, torch.zeros_like(each)) for each in model.parameters())


def test_multi_label_data_has_no_filler(project):
    project.write("a.csv", make_rows(20, labels=["a", "a,b"])).set(task={"multi_label": True})
    with pytest.raises(ValueError, match="two rows a rank"):
        Loader(project.build().uri, batch_size=2, fill_empty=True)
