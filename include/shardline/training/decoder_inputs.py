"""A model makes its decoder's inputs from the labels, but `Trainer` withholds those when it computes the loss."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, override

import torch
from transformers import TrainerCallback

from shardline.errors import DatasetError
from shardline.spec.shard_schema import IGNORED
from shardline.training.collators import Collator


class DecoderInputs(TrainerCallback):
    """A collator that adds `decoder_input_ids`. It is a callback too, which is how it learns of the model."""

    def __init__(self, collator: Collator, required: bool) -> None:
        self._collator, self._required = collator, required
        self._shift: Callable[..., torch.Tensor] | None = None

    @override
    def on_init_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._shift = _shift_of(others["model"])

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        if self._required and not self._shift:
            raise DatasetError(
                "label_smoothing_factor needs decoder_input_ids, which come from the model. Give the trainer the "
                "callbacks of for_trainer beside your own, and a model with a decoder_start_token_id."
            )
        batch = self._collator(rows)
        if self._shift and "labels" in batch:
            batch["decoder_input_ids"] = self._shift(labels=batch["labels"])
        return batch


def _shift_of(model: Any) -> Callable[..., torch.Tensor] | None:
    if own := getattr(model, "prepare_decoder_input_ids_from_labels", None):
        # Bound to a copy with no weights, since each worker of a `DataLoader` is sent the collator.
        with suppress(AttributeError):  # it needs more than the config
            bare = object.__new__(type(own.__self__))
            vars(bare)["config"] = own.__self__.config
            bare.prepare_decoder_input_ids_from_labels(labels=torch.ones((1, 2), dtype=torch.long))
            return bare.prepare_decoder_input_ids_from_labels
        return own
    config = getattr(model, "config", None)
    if config is None or getattr(config, "decoder_start_token_id", None) is None:
        return None
    return partial(_shifted, start=config.decoder_start_token_id, padding=config.pad_token_id)  # as NLLB does within


def _shifted(labels: torch.Tensor, start: int, padding: int) -> torch.Tensor:
    ids = torch.nn.functional.pad(labels[:, :-1], (1, 0), value=start)
    return ids.masked_fill(ids == IGNORED, padding)
