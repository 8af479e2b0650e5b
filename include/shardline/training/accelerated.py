"""A loader under accelerate, which by itself would take it for that of a single rank."""

from collections.abc import Iterator
from typing import Any

from accelerate import Accelerator
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.scheduler import AcceleratedScheduler
from accelerate.utils import send_to_device

from shardline.training.loader import Loader


def prepare(accelerator: Accelerator, *objects: Any) -> Any:
    """`accelerator.prepare`, for objects that include a `Loader`. Schedulers then move once a step."""
    prepared = accelerator.prepare(*objects)
    prepared = list(prepared) if len(objects) > 1 else [prepared]
    for number, each in enumerate(prepared):
        if isinstance(each, Loader):
            prepared[number] = PreparedLoader(each, accelerator)
        elif isinstance(each, AcceleratedScheduler):
            each.split_batches = True
    return tuple(prepared) if len(objects) > 1 else prepared[0]


class PreparedLoader(DataLoaderStateMixin):  # type: ignore[misc]
    """Gives batches on the device, and tells the accelerator where an epoch ends and which rows only fill up a step."""

    def __init__(self, loader: Loader, accelerator: Accelerator) -> None:
        self.loader, self._device, self.gradient_state = loader, accelerator.device, accelerator.gradient_state
        if accelerator.parallelism_config:
            loader.tensor_parallel = accelerator.parallelism_config.non_data_parallel_size
        if loader.split == "train":
            accelerator.register_for_checkpointing(loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "loader"), name)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self.begin()
        try:
            for step in self.loader.prepared_steps():
                # `gather_for_metrics` cuts to `remainder` only at what it takes for the end.
                cuts = self.loader.has_even_steps
                self.end_of_dataloader, self.remainder = step.is_last or cuts, step.rows if cuts else -1
                yield send_to_device(step.batch, self._device)
        finally:
            self.end()
