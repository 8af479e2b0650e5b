"""Deletes expired versions, and every file of Shardline's that the remaining ones do not need."""

import secrets
from datetime import UTC, datetime, timedelta
from itertools import batched
from operator import attrgetter

from pydantic_core import from_json

from shardline.catalog.claims import files_of_ledgers
from shardline.catalog.history import pinned
from shardline.catalog.leases import Lease, live_leases
from shardline.catalog.manifest import Manifest
from shardline.catalog.own_files import OwnFiles
from shardline.catalog.pointer import require_pointer
from shardline.catalog.recovery import sound_pointer
from shardline.catalog.version import manifest_key, manifests, memo_key
from shardline.errors import TransientError
from shardline.frozen import Frozen
from shardline.spec.airflow import Retention
from shardline.storage import Store
from shardline.wording import some

_KEYS_AT_ONCE = 1000


class BuildRunning(TransientError):
    pass


class Garbage(Frozen):
    kept: list[str]
    expired: list[str]
    still_unerased: list[str]
    """The versions that are pinned or `latest`, and so are kept, though they may have records that are to be erased."""
    files: list[str]
    bytes: int

    @property
    def warning(self) -> str:
        if not self.still_unerased:
            return ""
        return (
            f"Erasure is not complete: {some(self.still_unerased)} may have records that clean.erase lists. "
            "Unpin them or, for `latest`, release any rollback and build. Then run gc again."
        )


def find_garbage(store: Store, retention: Retention) -> Garbage:
    pointer = require_pointer(store, sound_pointer(store))
    since = datetime.now(UTC) - timedelta(days=min(retention.keep_days, 36_500))
    versions, protected = manifests(store), {pointer.version, pointer.held_back, *pinned(store)}
    # A version that lost the race for `latest` may sort above it, but must not take its place among the newest.
    ranked = sorted(versions, key=lambda manifest: manifest.id != (pointer.held_back or pointer.version))
    recent = {manifest.id for manifest in versions if retention.keep_days and manifest.planned_at > since}
    # A backfill may have read a newer list of `clean.erase` than `latest` has.
    last_built = max(
        (each for each in versions if each.planned_at > pointer.planned_at),
        key=attrgetter("planned_at"),
        default=ranked[0],
    )
    unerased = _holding_erased(store, last_built, versions)
    retained = {manifest.id for manifest in ranked[: retention.keep]} | recent
    kept = [manifest for manifest in ranked if manifest.id in protected | (retained - unerased)]
    if last_built.erasure and last_built.erasure.values:  # the report of a failed run shows records too
        since = max(since, last_built.planned_at)

    needed = {*live_leases(store, "build"), *live_leases(store, "gc")}
    needed |= files_of_ledgers(store, (manifest.splits_since for manifest in kept))
    for manifest in kept:
        needed |= {*manifest.files, memo_key(manifest.id)}
        # The cache of a snapshot is the whole table, and no later day uses it.
        if manifest.id in protected or not all(source.get("snapshots") for source in manifest.source_specs):
            needed.update(_cached_for(store, manifest.id))
    folders = ("cache/distrust/", "cache/machines/", *(f"versions/{manifest.id}/" for manifest in kept))
    ours = OwnFiles(store, versions)
    entries = [
        entry
        for entry in store.list()
        if entry.key not in needed and not entry.key.startswith(folders) and entry.key in ours
        if not (entry.key.startswith("failed/") and entry.key > f"failed/{since:%Y%m%dT%H%M%S}~")
    ]
    ids = [manifest.id for manifest in kept]
    return Garbage(
        kept=ids,
        expired=[manifest.id for manifest in versions if manifest.id not in ids],
        still_unerased=[each for each in ids if each in unerased],
        files=sorted(entry.key for entry in entries),
        bytes=sum(entry.size for entry in entries),
    )


def _holding_erased(store: Store, last_built: Manifest, versions: list[Manifest]) -> set[str]:
    if last_built.erasure is None:
        return set()
    from shardline.catalog.erasure import holding_erased  # and so Arrow

    return holding_erased(store, last_built, versions)


def _cached_for(store: Store, version: str) -> list[str]:
    try:
        return list(from_json(store.read(memo_key(version)) or b"")["files"])
    except ValueError, KeyError, TypeError:  # the next build makes the cache again
        return []


def collect_garbage(store: Store, retention: Retention) -> Garbage:
    require_pointer(store, sound_pointer(store))
    with Lease(store, "gc", secrets.token_hex(8)).held() as lease:
        if builds := live_leases(store, "build"):
            raise BuildRunning(
                f"Nothing was deleted: a build of {store.root} is running and may reuse old files. Run gc when it has "
                f"finished. If it was killed, its lease ends at {max(builds.values()):%H:%M} UTC."
            )
        garbage = find_garbage(store, retention)
        # Manifests first, so that no version is ever seen in part.
        for keys in ([manifest_key(version) for version in garbage.expired], garbage.files):
            for batch in batched(keys, _KEYS_AT_ONCE, strict=False):
                if not lease.unbroken:
                    raise TransientError("gc stopped because its lease ran out. Run it again.")
                store.delete(batch)
    return garbage
