"""Run by test_two_ranks.py, as both ranks of one job. The recipes are those of docs/training.md."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

import shardline
from shardline import Loader
from shardline.training import partitioning
from tests.support.tiny_models import tiny_classifier
from tests.support.witness import assert_two_epochs, examples_in, follow, from_all_ranks, stored, watched

FOLDER = Path(os.environ["DATASETS"])
TICKETS, RESAMPLED, CHATS, PACKED = (str(FOLDER / name / "out") for name in ("tickets", "resampled", "chats", "packed"))


@pytest.fixture(autouse=True)
def job(request, monkeypatch):
    """One folder for both ranks, and several windows in a small dataset."""
    (folder := FOLDER / request.node.name).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(partitioning, "_WINDOW_TOKENS", 1)
    monkeypatch.setattr(partitioning, "WINDOW_SHARDS", 2)
    if not distributed.is_initialized():
        distributed.init_process_group("gloo")
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def assert_predicts_each_row_once(predictions, model):
    rows = shardline.load(TICKETS, split="test")["input_ids"]
    assert len(rows) % 2
    with torch.no_grad():
        alone = torch.cat([model(input_ids=torch.tensor([ids])).logits for ids in rows])
    torch.testing.assert_close(torch.as_tensor(predictions), alone, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("name", "uri"), [("Trainer", TICKETS), ("TRL", CHATS), ("TRL", PACKED)], ids=range(3))
def test_a_trainer_gives_each_row_once_an_epoch(name, uri):
    names, witness = follow(name, uri)
    assert_two_epochs(witness, uri)
    logged = np.mean(from_all_ranks(names["trainer"].state.log_history[-1]["train_loss"]))
    assert logged == pytest.approx(np.mean(witness.losses), rel=1e-4)
    if name == "Trainer":
        assert_predicts_each_row_once(names["predictions"], names["model"])


def test_trainer_resumes_a_resampled_split_at_the_next_row():
    def train(checkpoint=None, **settings):
        model, witness = watched(RESAMPLED)
        settings = {"num_train_epochs": 2, "gradient_accumulation_steps": 2, "save_steps": 3} | settings
        args = TrainingArguments("checkpoints", use_cpu=True, **settings)
        with witness:
            Trainer(model, **shardline.for_trainer(RESAMPLED, args)).train(checkpoint)
        distributed.barrier()
        return witness

    unbroken = train()
    assert_two_epochs(unbroken, RESAMPLED)
    assert len(unbroken.steps) == 8
    for done in (3, 6):
        resumed = train(f"checkpoints/checkpoint-{done}", save_strategy="no")
        assert (resumed.steps, resumed.losses) == (unbroken.steps[done:], pytest.approx(unbroken.losses[done:]))
    with pytest.raises(shardline.errors.DatasetError, match="rows a step 32"):
        train("checkpoints/checkpoint-3", per_device_train_batch_size=4)


@pytest.mark.parametrize("dispatch_batches", [None, False])
def test_trainer_refuses_a_stream_that_it_would_divide_unevenly(dispatch_batches):
    args = TrainingArguments(
        "out", max_steps=2, use_cpu=True, accelerator_config={"dispatch_batches": dispatch_batches}
    )
    stream, collator = shardline.load(TICKETS, streaming=True), shardline.Collator.of(shardline.open_version(TICKETS))
    trainer = Trainer(tiny_classifier(2), args, collator, stream["train"])
    for batches in trainer.get_train_dataloader(), trainer.get_test_dataloader(stream["test"]):
        if dispatch_batches is False or distributed.get_rank() == 0:  # which then reads for all
            with pytest.raises(ValueError, match=r"for_trainer.*without streaming"):
                next(iter(batches))


def test_accelerate():
    names, witness = follow("accelerate", TICKETS)
    assert_two_epochs(witness, TICKETS, may_sit_out=15)
    assert names["schedule"].scheduler.last_epoch == len(witness.steps) == 2 * len(names["loader"])
    assert_predicts_each_row_once(names["predictions"], names["model"].module)


def test_accelerate_saves_the_loaders_state():
    accelerator = Accelerator(cpu=True)
    batches = iter(loader := shardline.prepare(accelerator, Loader(TICKETS, batch_size=16)))
    next(batches)
    accelerator.save_state("saved")
    distributed.barrier()
    rest = list(map(examples_in, batches))
    accelerator.load_state("saved")
    assert list(map(examples_in, loader)) == rest


@pytest.mark.parametrize("is_loader", [True, False])
def test_a_schedule_over_the_unprepared_length_ends_with_the_epoch(is_loader):
    """Whether it is prepared apart from a `Loader` that trains, or together with one that only evaluates."""
    accelerator, optimizer = Accelerator(cpu=True), torch.optim.SGD(torch.nn.Linear(1, 1).parameters())
    train = Loader(TICKETS, batch_size=16) if is_loader else DataLoader(range(8), batch_size=2)
    steps, others = len(train), (optimizer, torch.optim.lr_scheduler.LinearLR(optimizer))
    if is_loader:
        train, (optimizer, schedule) = shardline.prepare(accelerator, train), accelerator.prepare(*others)
    else:
        test = Loader(TICKETS, split="test", batch_size=4)
        train, _, optimizer, schedule = shardline.prepare(accelerator, train, test, *others)
        assert list(Loader(TICKETS, split="validation", batch_size=4))  # its steps are even, so it needs no preparing
    for _ in train:
        optimizer.step()
        schedule.step()
    assert schedule.scheduler.last_epoch == steps


def test_accelerate_gathers_each_row_of_train_once():
    accelerator = Accelerator(cpu=True)
    loader = shardline.prepare(accelerator, Loader(TICKETS, batch_tokens=400))
    with torch.no_grad():
        lengths = torch.cat([accelerator.gather_for_metrics(batch["attention_mask"].sum(1)) for batch in loader])
    assert sorted(lengths.tolist()) == sorted(map(len, stored(TICKETS).elements()))


def test_what_accelerate_alone_would_get_wrong_is_refused():
    accelerator = Accelerator(cpu=True)
    with pytest.raises(ValueError, match=r"shardline\.prepare"):
        list(accelerator.prepare(DataLoader(Loader(TICKETS, batch_size=16), batch_size=None)))
    with pytest.raises(ValueError, match="gather_for_metrics"):
        list(accelerator.prepare(Loader(TICKETS, split="test", batch_size=16)))
    optimizer = torch.optim.SGD(tiny_classifier(2).parameters())
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer)
    loader, *_ = accelerator.prepare(Loader(TICKETS, batch_size=16), optimizer, schedule)
    with pytest.raises(ValueError, match="run out early"):
        list(loader)


@pytest.mark.parametrize(
    ("uri", "counts"), [(TICKETS, False), (TICKETS, True), (CHATS, True), (PACKED, True)], ids=range(4)
)
def test_a_plain_loop_has_the_gradient_of_the_whole_step(uri, counts):
    """Ranks get unlike numbers of rows, and in the last step one gets none."""
    model, witness = watched(uri)
    parallel, optimizer = DistributedDataParallel(model), torch.optim.SGD(model.parameters())
    loader, losses = Loader(uri, batch_size=5, drop_last=False, counts=counts), []
    with witness:
        for batch in loader:
            if loader.version.labels:
                outputs = parallel(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
                loss = shardline.weighted_loss(loader.version)(
                    outputs, batch["labels"], batch.get("num_items_in_batch")
                )
            else:
                loss = parallel(**batch).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(np.mean(from_all_ranks(loss.item())))
    assert (Counter(witness.examples), losses) == (stored(uri), pytest.approx(witness.losses, rel=1e-4))


def test_tensor_parallel_ranks_share_their_batches():
    first, second = from_all_ranks(list(map(examples_in, Loader(TICKETS, batch_size=16, tensor_parallel=2))))
    assert first == second == list(map(examples_in, Loader(TICKETS, batch_size=16, rank=0, world_size=1)))


def test_workers_read_their_own_ranks_share():
    wrapped = DataLoader(Loader(TICKETS, batch_size=16), batch_size=None, num_workers=1, multiprocessing_context="fork")
    assert list(map(examples_in, wrapped)) == list(map(examples_in, Loader(TICKETS, batch_size=16)))
