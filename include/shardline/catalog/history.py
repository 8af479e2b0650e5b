"""A dataset's versions as a whole: listing, pinning and rolling back."""

import secrets
from concurrent.futures import ThreadPoolExecutor

from shardline.catalog.leases import Lease
from shardline.catalog.manifest import Manifest
from shardline.catalog.pointer import Pointer, hold_at
from shardline.catalog.version import open_version, read_manifest
from shardline.errors import DatasetError
from shardline.storage import Store


def version_ids(store: Store) -> list[str]:
    return sorted(entry.key.split("/")[1] for entry in store.list("versions/") if entry.key.endswith("/manifest.json"))


def manifests(store: Store, ids: list[str] | None = None) -> list[Manifest]:
    """Newest first."""
    with ThreadPoolExecutor(16) as pool:
        found = filter(
            None, pool.map(lambda each: read_manifest(store, each), version_ids(store) if ids is None else ids)
        )
        return sorted(found, key=lambda manifest: (manifest.data_date, manifest.planned_at), reverse=True)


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
        opened = open_version(store.root, version or "latest")
        return hold_at(store, opened.id if version else version_before(store, opened.id))
