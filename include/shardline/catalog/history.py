"""A dataset's versions as a whole: pinning and rolling back."""

import secrets

from shardline.catalog.leases import Lease
from shardline.catalog.pointer import Pointer, hold_at
from shardline.catalog.recovery import mend_pointer
from shardline.catalog.version import manifests, open_version, version_ids
from shardline.errors import DatasetError
from shardline.storage import Store


def version_before(store: Store, version: str) -> str:
    """The one that `latest` would have been when this one was planned, or failing that the next older one."""
    listed = manifests(store, [each for each in version_ids(store) if each[:10] <= version[:10]])
    position = [manifest.id for manifest in listed].index(version)
    if not (older := listed[position + 1 :]):
        raise DatasetError(f"{store.root} has no version before {version}.")
    return next((each for each in older if each.planned_at < listed[position].planned_at), older[0]).id


def pinned(store: Store) -> set[str]:
    return {entry.key.removeprefix("pins/") for entry in store.list("pins/")}


def pin(store: Store, version: str) -> str:
    """Keep a version from `gc`. Returns its id."""
    with Lease(store, "build", secrets.token_hex(8)).held():
        version = open_version(store.root, version).id
        store.write(f"pins/{version}", b"")
    return version


def unpin(store: Store, version: str) -> str:
    store.delete([f"pins/{(version := open_version(store.root, version).id)}"])
    return version


def roll_back(store: Store, version: str | None) -> Pointer:
    """Hold `latest` at a version, by default the one before it."""
    with Lease(store, "build", secrets.token_hex(8)).held():
        latest = mend_pointer(store).version
        opened = open_version(store.root, version or latest)
        return hold_at(store, opened.id if version else version_before(store, opened.id))
