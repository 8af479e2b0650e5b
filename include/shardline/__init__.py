"""Raw CSV and JSONL in object storage to versioned, tokenized training sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardline.catalog.version import open_version
    from shardline.errors import ShardlineError
    from shardline.mapping.function import tokenize
    from shardline.runners.local import build
    from shardline.training.accelerated import prepare
    from shardline.training.collators import Collator
    from shardline.training.dataset import load
    from shardline.training.isolation import check_packing
    from shardline.training.loader import Loader
    from shardline.training.loss import weight_tensor, weighted_loss
    from shardline.training.trainers import for_trainer

__all__ = [
    "Collator",
    "Loader",
    "ShardlineError",
    "build",
    "check_packing",
    "for_trainer",
    "load",
    "open_version",
    "prepare",
    "tokenize",
    "weight_tensor",
    "weighted_loss",
]

_HOMES = {
    "Collator": "shardline.training.collators",
    "Loader": "shardline.training.loader",
    "ShardlineError": "shardline.errors",
    "build": "shardline.runners.local",
    "check_packing": "shardline.training.isolation",
    "for_trainer": "shardline.training.trainers",
    "load": "shardline.training.dataset",
    "open_version": "shardline.catalog.version",
    "prepare": "shardline.training.accelerated",
    "tokenize": "shardline.mapping.function",
    "weight_tensor": "shardline.training.loss",
    "weighted_loss": "shardline.training.loss",
}


def __getattr__(name: str) -> Any:
    # Imported on first use: Airflow parses DAG files often, and they need none of these.
    if name not in _HOMES:
        raise AttributeError(f"module 'shardline' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
