"""What the ranks of one job must agree on: the number of each, and which version `latest` is."""

import os
import sys
from datetime import timedelta
from typing import Any, NamedTuple

from shardline.catalog.version import Version, open_version
from shardline.frozen import key_of
from shardline.machine import cached_folder

# Innermost first, since torchrun may run under srun or mpirun.
_LAUNCHERS = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
]
_FIX = "Start the process group before the first batch, or give the Loader rank and world_size."


class Place(NamedTuple):
    rank: int
    world: int


def place_in_job(rank: int | None, world: int | None, sharing: int) -> Place:
    """This process's place among those that read different rows. Each `sharing` neighbouring ranks read the same."""
    if rank is None or world is None:
        job = _launched_place()
        if job.world % sharing:
            raise ValueError(f"tensor_parallel is {sharing}, which does not divide the job's {job.world} ranks.")
        found = Place(job.rank // sharing, job.world // sharing)
        if rank not in (None, found.rank) or world not in (None, found.world):
            raise ValueError(
                f"This process is rank {found.rank} of {found.world}. To be another, give both rank and world_size."
            )
        rank, world = found
    if not 0 <= rank < world:
        raise ValueError(f"There is no rank {rank} among {world}. {_FIX}")
    return Place(rank, world)


def _launched_place() -> Place:
    stated = int(os.environ.get("WORLD_SIZE") or 0)
    if distributed := _process_group():
        place = Place(distributed.get_rank(), distributed.get_world_size())
        if stated > place.world:  # it may be less, where each machine's process starts its own ranks
            raise ValueError(f"WORLD_SIZE is {stated}, but the process group has {place.world} ranks. {_FIX}")
        return place
    found = next((names for names in _LAUNCHERS if all(map(os.environ.get, names))), None)
    # A batch script has the variables of its job's tasks, but runs alone unless it calls srun.
    is_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    place = Place(0, 1)
    if found and not (is_script and found[0] == "SLURM_PROCID"):
        place = Place(*(int(os.environ[name]) for name in found))
    if stated and stated != place.world:
        raise ValueError(f"WORLD_SIZE is {stated}, but RANK is not set. {_FIX}")
    if int(os.environ.get("RANK") or place.rank) != place.rank:
        raise ValueError(f"RANK is {os.environ['RANK']}, but WORLD_SIZE is not set. {_FIX}")
    return place


def open_for_all_ranks(uri: str | os.PathLike[str], version: str) -> Version:
    opened = open_version(uri, version)
    return (version == "latest" and agreed_latest(opened)) or opened


def agreed_latest(opened: Version) -> Version | None:
    """The first rank to ask settles `latest` for the job, and none waits. None if there is no job to ask yet."""
    if store := _job_store():
        agreed = store.compare_set(f"shardline/latest/{opened.store.root}", "", opened.id).decode()
    elif "SLURM_JOB_ID" in os.environ and int(os.environ.get("SLURM_NTASKS") or 1) > 1:
        step = [os.environ.get(f"SLURM_{name}") for name in ("CLUSTER_NAME", "JOB_ID", "STEP_ID", "RESTART_COUNT")]
        folder = cached_folder(
            f"jobs/{key_of(step, opened.store.root)}", lambda new: (new / "id").write_text(opened.id, encoding="utf-8")
        )
        agreed = (folder / "id").read_text(encoding="utf-8")
    else:
        return None
    return opened if agreed == opened.id else open_version(opened.store.root, agreed)


def has_process_group() -> bool:
    return _process_group() is not None


def _process_group() -> Any:
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def _job_store() -> Any:
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":  # torchrun's own, which is there before any group
        from torch.distributed import TCPStore  # type: ignore[attr-defined]

        return TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=timedelta(minutes=1))
    distributed = _process_group()
    return distributed and distributed.group.WORLD.get_group_store()
