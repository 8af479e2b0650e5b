"""Refuses the ways of wrapping a loader or a stream that would go wrong without a word.

No framework tells a dataset who is reading it, so this looks at who is calling.
"""

import gc
import inspect
import sys
from collections.abc import Iterator
from typing import Any

_PREPARE = "shardline.prepare(accelerator, model, optimizer, loader, scheduler)"


def require_fit_wrappers(loader: Any) -> None:
    wrappers = [each for each in callers() if is_a(each, "DataLoader") and reads(each, loader)]
    if any(wrapper.batch_size is not None for wrapper in wrappers):
        raise ValueError(
            "A Loader gives whole batches. Wrap it as DataLoader(loader, batch_size=None), or not at all. "
            "For a Trainer of transformers or TRL, use **shardline.for_trainer(uri, args) instead."
        )
    if wrappers:
        refuse_if_dealt_out(loader)


def refuse_if_dealt_out(loader: Any) -> None:
    if reads(_dealing_loader(), loader):
        raise ValueError(
            "accelerate would divide this Loader's batches among the ranks, but they are this rank's share already. "
            f"Leave out the DataLoader, and call {_PREPARE}."
        )


def require_prepared(trains: bool, has_uneven_steps: bool) -> None:
    """Refuses a loader that has not been through `prepare`, where accelerate would then miscount."""
    if not _accelerated_job():
        return
    if has_uneven_steps and not trains:
        raise ValueError(
            "This Loader's last rows do not divide evenly among the ranks, and gather_for_metrics cannot take that. "
            "Call shardline.prepare(accelerator, loader), or give the Loader rank and world_size."
        )
    kind = sys.modules["accelerate.scheduler"].AcceleratedScheduler
    if trains and any(
        type(each) is kind and each.step_with_optimizer and not each.split_batches for each in gc.get_objects()
    ):
        raise ValueError(
            "accelerate moves its scheduler once for each rank, so it would run out early: a Loader's step is that of "
            f"all ranks. In place of accelerator.prepare, call {_PREPARE}."
        )


def refuse_dealt_out_stream() -> None:
    if is_a(getattr(dataset := getattr(_dealing_loader(), "dataset", None), "dataset", dataset), "IterableDataset"):
        raise ValueError(
            "accelerate cannot divide a streamed split evenly among ranks: rows would be lost or come twice. Use "
            "Trainer(model, **shardline.for_trainer(uri, args)), or a shardline.Loader. To evaluate or predict, load "
            "the split without streaming."
        )


def _accelerated_job() -> Any:
    state = sys.modules.get("accelerate.state")
    return state if state and state.is_initialized() and state.PartialState().num_processes > 1 else None


def _dealing_loader() -> Any:
    """The `DataLoader` that accelerate is dividing among several ranks just now, if any."""
    return (state := _accelerated_job()) and state.GradientState().active_dataloader


def reads(wrapper: Any, loader: Any) -> bool:
    dataset = getattr(wrapper, "dataset", None)
    return dataset is loader or getattr(dataset, "dataset", None) is loader


def is_a(value: Any, name: str) -> bool:
    """`isinstance` by the name of a class, so that no framework need be imported."""
    return any(kind.__name__ == name for kind in type(value).__mro__)


def callers() -> Iterator[Any]:
    """The objects whose methods are running, innermost first."""
    frame = inspect.currentframe()
    while frame:
        if "self" in frame.f_code.co_varnames:
            yield frame.f_locals.get("self")
        frame = frame.f_back
