"""What takes only one process. tests/integration/test_two_ranks.py has the rest."""

import pytest
import torch
from accelerate.state import AcceleratorState
from transformers import Trainer, TrainingArguments

import shardline
from shardline.errors import DatasetError
from tests.support.project import Project, make_rows


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("frameworks")).write_day(1, make_rows(40)).build().uri


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


class Bag(torch.nn.Module):
    """Not from `transformers`, and so without a config."""

    def __init__(self):
        super().__init__()
        self.words = torch.nn.EmbeddingBag(31000, 2)

    def forward(self, input_ids, attention_mask):
        return {"logits": self.words(input_ids)}


def test_trainer_resumes_only_in_the_order_of_its_checkpoint(uri):
    def train(folder, checkpoint=None, replaced=(), **settings):
        args = TrainingArguments(folder, max_steps=2, save_steps=1, use_cpu=True, **settings)
        Trainer(Bag(), **shardline.for_trainer(uri, args) | dict(replaced)).train(checkpoint)

    train("foreign", replaced={"callbacks": []})
    with pytest.raises(DatasetError, match="ignore_data_skip"):
        train("ours", "foreign/checkpoint-1")
    train("ours", "foreign/checkpoint-1", ignore_data_skip=True)
    with pytest.raises(DatasetError, match="seed 42"):
        train("other", "ours/checkpoint-2", seed=1, restore_callback_states_from_checkpoint=True)
