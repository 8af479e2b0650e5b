"""Run by test_two_ranks.py. Lightning starts the second rank itself, after the first has made its loader."""

import os
from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path

import lightning
import pytest
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import distributed
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from shardline import Loader
from shardline.training import partitioning
from tests.support.witness import assert_two_epochs, examples_in, follow, from_all_ranks, stored, watched

FOLDER = Path(os.environ["DATASETS"])
URI = str(FOLDER / "tickets/out")
UNEVEN = {"batch_size": 16, "window_shards": 2, "seed": 3}
FORKED = {"batch_size": None, "num_workers": 2, "multiprocessing_context": "fork"}
WRAPPERS = {
    "bare": lambda loader: loader,
    "scheduled": lambda loader: loader,
    "plain": partial(DataLoader, batch_size=None),
    "stateful": partial(StatefulDataLoader, batch_size=None),
}


def fit(module, wrap, folder, checkpoint=None, **batching):
    """The steps of three epochs, or of what is left of them. Each is followed by a whole validation."""

    class Validated(module):
        def configure_optimizers(self):
            if folder == "scheduled":  # which makes Lightning start the loader before it has read the checkpoint
                assert self.trainer.estimated_stepping_batches == 12
            return super().configure_optimizers()

        def on_validation_start(self):
            validated.append([])

        def validation_step(self, batch):
            validated[-1] += examples_in(batch)

    (model, witness), validated = watched(URI), []
    train, test = Loader(URI, **UNEVEN | batching), Loader(URI, split="test", batch_size=4)
    options = {"save_top_k": 0 if checkpoint else -1, "auto_insert_metric_name": False}
    savers = [
        ModelCheckpoint(folder, "step-{step}", every_n_train_steps=2, **options),
        ModelCheckpoint(folder, "epoch-{epoch}", **options),
    ]
    trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", logger=False, callbacks=savers)
    with witness:
        trainer.fit(Validated(model, train.version), wrap(train), wrap(test), ckpt_path=checkpoint)
    whole = [Counter(chain(*from_all_ranks(each))) == stored(URI, "test") for each in validated]
    assert whole[-2:] == [True] * 2
    assert checkpoint or whole == [False, True, True, True]  # the first is Lightning's sanity check
    return [list(chain(*step)) for step in witness.steps]


def main():
    (FOLDER / "lightning").mkdir(exist_ok=True)
    os.chdir(FOLDER / "lightning")
    lightning.Trainer = partial(lightning.Trainer, devices=2, enable_progress_bar=False, enable_model_summary=False)
    names, witness = follow("Lightning", URI)
    assert_two_epochs(witness, URI, may_sit_out=15)
    assert {len(share) for step in witness.steps for share in step} == {8}

    partitioning._WINDOW_TOKENS = 1
    alone, module = Loader(URI, rank=0, world_size=1, **UNEVEN), names["Classifier"]
    first, second, third = (list(map(examples_in, alone)) for _ in range(3))
    assert list(map(len, (first, second, third))) == [4, 5, 4]
    expected = first + second[:4] + third
    for name, wrap in WRAPPERS.items():
        assert fit(module, wrap, name) == expected, name
        for saved, done in [("epoch-0", 4), ("step-4", 4), ("step-6", 6)][:: 1 if name == "bare" else 2]:
            assert fit(module, wrap, name, f"{name}/{saved}.ckpt") == expected[done:], (name, saved)
    assert fit(module, partial(DataLoader, **FORKED), "workers") == expected
    with pytest.raises(ValueError, match="the Loader itself"):
        fit(module, partial(StatefulDataLoader, **FORKED), "workers", "workers/step-2.ckpt")
    with pytest.raises(ValueError, match="drop_last=True"):
        fit(module, WRAPPERS["bare"], "refused", drop_last=False, batch_size=12)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
