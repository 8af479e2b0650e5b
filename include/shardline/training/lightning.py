"""A loader under Lightning, which counts epochs and steps by itself and takes all epochs to be equally long."""

import sys
from collections.abc import Callable
from typing import Any

from shardline.training import wrappers
from shardline.training.partitioning import Batching

_EPOCHS_COUNTED = 1000
_EPOCHS_COUNTED_BY_READING = 8


def trainer_of(loader: Any) -> Any:
    """The `Trainer` that is calling, if `loader` is all that it trains on."""
    if "lightning" not in sys.modules and "pytorch_lightning" not in sys.modules:
        return None
    trainer: Any = next((each.trainer for each in wrappers.callers() if wrappers.is_a(each, "_FitLoop")), None)
    source = trainer and trainer.train_dataloader
    if source is not loader and not wrappers.reads(source, loader):
        return None
    if (trainer.ckpt_path or trainer.reload_dataloaders_every_n_epochs) and getattr(source, "num_workers", 0):
        raise ValueError(
            "Lightning cannot resume or reload a Loader in a DataLoader's workers, which start before it says where "
            "to go on. Give it the Loader itself, which has threads of its own."
        )
    return trainer


def steps_of_every_epoch(trainer: Any, batching: Batching, steps_of: Callable[[int], int]) -> int:
    """Those of the shortest, after which Lightning ends each one. It would not validate after fewer."""
    epochs = trainer.max_epochs if (trainer.max_epochs or 0) > 0 else sys.maxsize
    counted = min(epochs, _EPOCHS_COUNTED if batching.rows else _EPOCHS_COUNTED_BY_READING)
    counts = list(map(steps_of, range(counted)))
    spread = max(counts) - min(counts)
    if spread and not batching.drop_last:
        raise ValueError(
            f"This Loader's epochs have {min(counts)} to {max(counts)} steps, but Lightning needs them equal. "
            "Pass drop_last=True, so that the last steps of the longer ones may be left out."
        )
    return max(1, min(counts) - (spread if counted < epochs else 0))


def progress_of(trainer: Any) -> tuple[int, int]:
    """The epoch, and how many of its steps are done."""
    return trainer.current_epoch, trainer.fit_loop.epoch_loop.batch_progress.current.ready
