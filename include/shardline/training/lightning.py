"""A loader under Lightning, which counts epochs and steps by itself and takes all epochs to be equally long."""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

from shardline.training import wrappers
from shardline.training.partitioning import Batching

_EPOCHS_COUNTED = 1000
_EPOCHS_COUNTED_BY_READING = 8
_MOST_STEPS = 100_000
"""Taken for the length of an epoch that has none."""


def trainer_of(loader: Any) -> Any:
    """The `Trainer` that is calling, if it trains on `loader`."""
    modules = filter(None, map(sys.modules.get, ("lightning.pytorch", "pytorch_lightning")))
    if not (kinds := tuple(module.Trainer for module in modules)):
        return None
    trainer: Any = next((each for each in wrappers.callers() if issubclass(type(each), kinds)), None)
    if trainer is None or trainer.state.fn != "fit":
        return None
    sources = _leaves(trainer.train_dataloader)
    source = next((each for each in sources if each is loader or wrappers.reads(each, loader)), None)
    if source is None:
        return None
    if (trainer.ckpt_path or trainer.reload_dataloaders_every_n_epochs) and getattr(source, "num_workers", 0):
        raise ValueError(
            "Lightning cannot resume or reload a Loader in a DataLoader's workers, which start before it says where "
            "to go on. Give it the Loader itself, which has threads of its own."
        )
    return trainer


def steps_of_every_epoch(trainer: Any, batching: Batching, steps_of: Callable[[int], int]) -> int:
    """The steps of the shortest epoch, after which Lightning ends each one. It would not validate after fewer."""
    epochs = trainer.max_epochs if (trainer.max_epochs or 0) > 0 else sys.maxsize
    counted = min(epochs, _EPOCHS_COUNTED if batching.rows else _EPOCHS_COUNTED_BY_READING)
    counts = list(map(steps_of, range(counted)))
    spread = max(counts) - min(counts)
    if spread and not batching.drop_last:
        raise ValueError(
            f"This Loader's epochs have {min(counts)} to {max(counts)} steps, but Lightning needs them equal. "
            "Pass drop_last=True, so that the last steps of the longer ones may be left out."
        )
    may_be_shorter = batching.tokens and counted < epochs  # than any of the few that were read
    return max(1, min(counts) - (spread if may_be_shorter else 0))


def progress_of(trainer: Any, steps_of: Callable[[int], int]) -> tuple[int, int]:
    """The loader's epoch, and how many of its steps are done. Beside a longer loader, it goes round several times."""
    # Lightning has no public count of an epoch's batches that a checkpoint restores.
    epoch, done = trainer.current_epoch, trainer.fit_loop.epoch_loop.batch_progress.current.ready
    if len(_leaves(trainer.train_dataloader)) > 1:
        epoch *= math.ceil(min(trainer.num_training_batches, _MOST_STEPS) / max(1, steps_of(0)))
        while done >= steps_of(epoch) > 0:
            epoch, done = epoch + 1, done - steps_of(epoch)
    return epoch, done


def _leaves(loaders: Any) -> list[Any]:
    """The loaders in any nest of lists and dictionaries."""
    if not isinstance(loaders, Mapping | list | tuple):
        return [loaders]
    return [leaf for each in (loaders.values() if isinstance(loaders, Mapping) else loaders) for leaf in _leaves(each)]
