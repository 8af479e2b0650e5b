"""Class weights in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import distributed
from torch.nn import functional

from shardline.catalog.version import Version
from shardline.errors import DatasetError
from shardline.spec.shard_schema import IGNORED
from shardline.training.ranks import has_process_group


def weight_tensor(version: Version, resample: bool = True) -> torch.Tensor:
    """In label order: the class weights, or for multi-label data `pos_weight`."""
    if not version.manifest.class_weights:
        raise DatasetError(f"Version {version.id} has no classes, and so no weights.")
    return torch.tensor(version.pos_weight() if version.manifest.multi_label else version.class_weights(resample))


def weighted_loss(version: Version, resample: bool = True) -> Callable[..., torch.Tensor]:
    """For `Trainer(compute_loss_func=...)`, or as `loss(outputs, labels)` in a loop of your own.

    It divides by the labels of the whole step, not by the weights of one batch as `CrossEntropyLoss` does. So the
    gradient is the same however a step is divided among batches and ranks.
    """
    weights, multi_label = weight_tensor(version, resample), version.manifest.multi_label

    def loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: Any = None) -> torch.Tensor:
        logits = (outputs if isinstance(outputs, torch.Tensor) else outputs["logits"]).float()
        weight, labels = weights.to(logits.device), labels.to(logits.device)
        counted = labels != IGNORED
        if multi_label:
            total = functional.binary_cross_entropy_with_logits(
                logits, labels.float() * counted, counted.float(), pos_weight=weight, reduction="sum"
            )
        else:  # it wants the classes second, also where each token has one
            total = functional.cross_entropy(logits.movedim(-1, 1), labels, weight, reduction="sum")
        if num_items_in_batch is None:
            items = _share_of_step(counted.sum(), in_training=total.requires_grad)
        else:  # under DataParallel, `Trainer` gives one number for each GPU, and multiplies the loss to match
            items = torch.as_tensor(num_items_in_batch, device=total.device).sum()
        return total / torch.where(items > 0, items, 1)

    return loss


def _share_of_step(items: torch.Tensor, in_training: bool) -> torch.Tensor:
    """The mean of the ranks' counts, which each divides by since their gradients are averaged."""
    if not (in_training and has_process_group()):
        return items
    distributed.all_reduce(items)
    return items / distributed.get_world_size()
