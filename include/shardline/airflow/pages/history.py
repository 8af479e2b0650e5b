"""What a dataset's storage says of its versions."""

from datetime import UTC, datetime
from typing import NamedTuple

from shardline.airflow.pages.datasets import Dataset
from shardline.catalog.history import pinned
from shardline.catalog.manifest import Manifest
from shardline.catalog.pointer import Pointer, read_pointer
from shardline.catalog.version import manifests, read_manifest, version_ids
from shardline.errors import DatasetError


class History(NamedTuple):
    pointer: Pointer
    latest: Manifest
    versions: list[Manifest]
    """Those that were asked for, newest first."""
    total: int
    pins: set[str]

    @property
    def age(self) -> str:
        hours = (datetime.now(UTC) - self.latest.planned_at).total_seconds() / 3600
        return f"{hours * 60:.0f} min" if hours < 1 else f"{hours:.0f} h" if hours < 48 else f"{hours / 24:.0f} days"


def history_of(dataset: Dataset, start: int, stop: int) -> History:
    store = dataset.store()
    if (pointer := read_pointer(store)) is None:
        raise DatasetError("No dataset is published here yet.")
    ids = version_ids(store)[::-1]
    # An id tells only the day, so the order within a day takes all of its manifests.
    days = {each[:10] for each in ids[start:stop]}
    wanted = [each for each in ids if each[:10] in days]
    passed = start - ids.index(wanted[0]) if wanted else 0
    versions = manifests(store, wanted)[passed:][: stop - start]
    if (latest := read_manifest(store, pointer.version)) is None:
        raise DatasetError(f"{store.root} has no version {pointer.version}, which is its latest. Build it again.")
    return History(pointer, latest, versions, len(ids), pinned(store))
