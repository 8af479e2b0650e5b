"""Class weights in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from shardline.catalog.version import Version
from shardline.errors import DatasetError


def weight_tensor(version: Version, resample: bool = True) -> torch.Tensor:
    """In label order: the class weights, or for multi-label data `pos_weight`."""
    if not version.labels:
        raise DatasetError(f"Version {version.id} has no classes, and so no weights.")
    return torch.tensor(version.pos_weight() if version.manifest.multi_label else version.class_weights(resample))


def weighted_loss(version: Version, resample: bool = True) -> Callable[..., torch.Tensor]:
    """For `Trainer(compute_loss_func=...)`.

    It divides by the labels of the whole step, not by the weights of one batch as `CrossEntropyLoss` does. So the
    gradient is the same however a step is divided among batches and ranks.
    """
    weights = weight_tensor(version, resample)

    def loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: Any = None) -> torch.Tensor:
        logits = outputs["logits"].float()
        weight, labels = weights.to(logits.device), labels.to(logits.device)
        if version.manifest.multi_label:
            total = functional.binary_cross_entropy_with_logits(
                logits, labels.float(), pos_weight=weight, reduction="sum"
            )
        else:
            total = functional.cross_entropy(logits, labels, weight, reduction="sum")
        return total / (labels.numel() if num_items_in_batch is None else num_items_in_batch)

    return loss
