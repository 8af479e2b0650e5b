"""What the ranks of one job must agree on."""

import os
import sys
from datetime import timedelta
from typing import Any

from shardline.catalog.version import Version, open_version


def rank_and_world() -> tuple[int, int]:
    if (distributed := _process_group()) is not None:
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def open_for_all_ranks(uri: str | os.PathLike[str], version: str) -> Version:
    """The first rank to ask for `latest` settles it for the job. No rank waits for another."""
    opened = open_version(uri, version)
    if version != "latest" or (store := _job_store()) is None:
        return opened
    agreed = store.compare_set(f"shardline/latest/{opened.store.root}", "", opened.id).decode()
    return opened if agreed == opened.id else open_version(uri, agreed)


def _process_group() -> Any:
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def _job_store() -> Any:
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":  # torchrun's own, which is there before any group
        from torch.distributed import TCPStore  # type: ignore[attr-defined]

        return TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=timedelta(minutes=1))
    distributed = _process_group()
    return distributed and distributed.distributed_c10d._get_default_store()
