"""What `latest.json` should say, when it is lost or a fast clock wrote it. The manifests tell."""

from datetime import UTC, date, datetime

from shardline.catalog.clock import is_future
from shardline.catalog.pointer import KEY, Pointer, read_pointer, require_pointer
from shardline.catalog.version import manifests, read_manifest
from shardline.storage import Store, json_files

_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


def sound_pointer(store: Store) -> Pointer | None:
    """The pointer, worked out anew if it is lost or wrong. None only if no version is published. Writes nothing."""
    return as_it_should_be(store, read_pointer(store))


def mend_pointer(store: Store) -> Pointer:
    return json_files.update(store, KEY, Pointer, lambda stored: require_pointer(store, as_it_should_be(store, stored)))


def as_it_should_be(store: Store, stored: Pointer | None) -> Pointer | None:
    if stored:
        return _in_the_past(store, stored)
    candidates = (
        _in_the_past(store, Pointer(version=each.id, data_date=each.data_date, planned_at=each.planned_at, run=""))
        for each in manifests(store)
    )
    return max(candidates, key=lambda pointer: (pointer.data_date, pointer.planned_at), default=None)


def _in_the_past(store: Store, pointer: Pointer) -> Pointer:
    """The pointer, backdated if a fast clock wrote it, so that any build of as many days can move it."""
    if not is_future(pointer.planned_at):
        return pointer
    manifest = read_manifest(store, pointer.held_back or pointer.version)
    last_day = max((file.day for file in manifest.sources if file.day), default=date.min) if manifest else date.min
    return pointer.model_copy(update={"data_date": last_day, "planned_at": _LONG_AGO})
