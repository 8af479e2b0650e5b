"""What training relies on in other libraries beyond their public interfaces. pyproject.toml bounds their versions.

Lightning's count of an epoch's batches is held by the test of resuming in test_frameworks.py.
"""

import dataclasses
import pickle

import pyarrow as pa
import pytest
import torch
from accelerate import Accelerator
from accelerate import state as accelerate_state
from accelerate.scheduler import AcceleratedScheduler
from datasets.table import MemoryMappedTable, concat_tables
from torch.utils.data import DataLoader, IterableDataset
from transformers import TrainerState
from trl import SFTConfig

import shardline
from shardline.training import trainers, wrappers
from tests.support.project import ROOT
from tests.support.tiny_models import tiny_model

STORED = ROOT / "tests/stored/format_1_loader"


@pytest.fixture
def accelerator():
    return Accelerator(cpu=True)


def test_joined_tables_of_datasets_are_pickled_by_path(tmp_path):
    table = pa.table({"number": range(10_000)})
    with pa.ipc.new_stream(path := str(tmp_path / "a.arrow"), table.schema) as writer:
        writer.write_table(table)
    pickled = pickle.dumps(concat_tables([MemoryMappedTable.from_file(path)] * 2))
    assert (len(pickled) < 2000, len(pickle.loads(pickled))) == (True, 20_000)


def test_accelerate_lists_what_it_prepared(accelerator):
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters())
    _, schedule, rows = accelerator.prepare(optimizer, torch.optim.lr_scheduler.LinearLR(optimizer), DataLoader([0, 1]))
    assert (accelerator._schedulers, accelerator._dataloaders) == ([schedule], [rows])
    assert (type(schedule), schedule.step_with_optimizer, schedule.split_batches) == (AcceleratedScheduler, True, False)
    assert accelerate_state.is_initialized()
    assert [accelerate_state.GradientState().active_dataloader for _ in rows] == [rows, rows]


def test_accelerate_learns_from_a_prepared_loader_where_an_epoch_ends(accelerator):
    loader = shardline.prepare(accelerator, shardline.Loader(STORED, batch_size=4))
    ends = [accelerator.gradient_state.end_of_dataloader for _ in loader]
    assert (ends[-1], any(ends[:-1]), accelerator.gradient_state.in_dataloader) == (True, False, False)


def test_a_dataloader_is_among_the_callers_of_its_dataset():
    class Rows(IterableDataset):
        def __iter__(self):
            return iter([sum(wrappers.is_a(each, "DataLoader") for each in wrappers.callers())])

    assert next(iter(DataLoader(Rows(), batch_size=None))) > 0


def test_the_trainers_have_the_settings_that_are_set_for_them(tmp_path):
    assert trainers._SETTINGS.keys() | trainers._TRL_SETTINGS <= {each.name for each in dataclasses.fields(SFTConfig)}
    TrainerState(stateful_callbacks={"shardline": {"seed": 1}}).save_to_json(path := tmp_path / "state.json")
    assert TrainerState.load_from_json(path).stateful_callbacks == {"shardline": {"seed": 1}}


def test_a_model_says_how_it_attends_and_whether_it_checkpoints():
    model = tiny_model("llama", vocab_size=8)
    model.set_attn_implementation("eager")
    assert (model.config._attn_implementation, model.is_activation_checkpointing) == ("eager", False)
