"""Raw CSV and JSONL in object storage to versioned, tokenized training sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardline.catalog.version import open_version
    from shardline.errors import ShardlineError
    from shardline.training.dataset import load

__all__ = ["ShardlineError", "load", "open_version"]

_HOMES = {
    "ShardlineError": "shardline.errors",
    "load": "shardline.training.dataset",
    "open_version": "shardline.catalog.version",
}


def __getattr__(name: str) -> Any:
    # Imported on first use: Airflow parses DAG files often, and they need none of these.
    if name not in _HOMES:
        raise AttributeError(f"module 'shardline' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
