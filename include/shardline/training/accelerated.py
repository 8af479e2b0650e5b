"""A loader under accelerate, which by itself would take it for that of a single rank."""

from collections.abc import Iterator
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.utils import send_to_device

from shardline.training.loader import Loader


def prepare(accelerator: Accelerator, *objects: Any) -> Any:
    """`accelerator.prepare`, for objects that include a `Loader`. Schedulers then move once a step."""
    prepared = accelerator.prepare(*objects)
    prepared = prepared if len(objects) > 1 else [prepared]
    prepared = [PreparedLoader(each, accelerator) if isinstance(each, Loader) else each for each in prepared]
    return tuple(prepared) if len(objects) > 1 else prepared[0]


class PreparedLoader(DataLoaderStateMixin):  # type: ignore[misc]
    """Gives batches on the device, and tells the accelerator where an epoch ends and which rows only fill up a step."""

    def __init__(self, loader: Loader, accelerator: Accelerator) -> None:
        self.loader, self._accelerator, self.gradient_state = loader, accelerator, accelerator.gradient_state
        if accelerator.parallelism_config:
            loader.tensor_parallel = accelerator.parallelism_config.non_data_parallel_size
        if loader.split == "train":
            accelerator.register_for_checkpointing(loader)

    def __getattr__(self, name: str) -> Any:
        if name == "dataset":
            raise AttributeError(
                "A Loader has no dataset, and needs no skip_first_batches: load_state puts it at its next batch."
            )
        return getattr(object.__getattribute__(self, "loader"), name)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        trains = self.loader.split == "train" and torch.is_grad_enabled()
        manifest = self.loader.version.manifest
        even, ids = not trains and not manifest.packed, manifest.sequences[0].name
        # accelerate has no public list of what it prepared.
        # Only now, since schedulers may have been prepared apart, or be for a `DataLoader` that trains.
        if trains or not self._accelerator._dataloaders:
            for scheduler in self._accelerator._schedulers:
                scheduler.split_batches = True
        self.begin()
        try:
            for step in self.loader.prepared_steps(even):
                # `gather_for_metrics` cuts to `remainder` only at what it takes for the end, where `accumulate` syncs.
                cuts = even and step.rows != len(step.batch[ids]) * self._accelerator.num_processes
                self.end_of_dataloader, self.remainder = step.is_last or cuts, step.rows if cuts else -1
                yield send_to_device(step.batch, self._accelerator.device)
        finally:
            self.end()
