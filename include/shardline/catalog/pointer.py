"""`latest.json`: the version that readers get by default."""

from datetime import date, datetime

from shardline.errors import DatasetError
from shardline.frozen import Frozen
from shardline.storage import Store, json_files

KEY = "latest.json"


class Pointer(Frozen):
    version: str
    data_date: date
    planned_at: datetime
    """With `data_date`, of the latest build. A build must come after it to move the pointer."""
    run: str
    """The run that moved it, so that a retry knows its own first attempt."""
    held_back: str | None = None
    """During a rollback, the version that would be latest."""


def read_pointer(store: Store) -> Pointer | None:
    try:
        return json_files.read(store, KEY, Pointer)
    except DatasetError as error:  # a backup would hide the versions published since
        raise DatasetError(
            f"{store.uri(KEY)} is damaged, or not Shardline's. Delete it and build, which writes it again."
        ) from error


def require_pointer(store: Store, pointer: Pointer | None) -> Pointer:
    if pointer is None:
        raise DatasetError(f"No dataset is published at {store.root}. Check the URI, or run `shardline build`.")
    return pointer


def advance(store: Store, candidate: Pointer, contested: bool) -> Pointer:
    """Point to `candidate` unless that would be a step back. Returns the pointer as it then stands.

    If other builds are running (`contested`), even a build that changed nothing must be seen to have come after them.
    """

    def choose(current: Pointer | None) -> Pointer:
        if current is None:
            return candidate
        if (candidate.data_date, candidate.planned_at) <= (current.data_date, current.planned_at):
            return current
        if current.held_back:
            held = {"version": current.version, "run": current.run, "held_back": candidate.version}
            return candidate.model_copy(update=held)
        if candidate.version == current.version:
            return candidate.model_copy(update={"run": current.run}) if contested else current
        return candidate

    return json_files.update(store, KEY, Pointer, choose)


def hold_at(store: Store, version: str | None) -> Pointer:
    """Keep `latest` at a version, whatever is built. None releases it to the version that it was held back from."""

    def choose(stored: Pointer | None) -> Pointer:
        current = require_pointer(store, stored)
        newest = current.held_back or current.version
        return current.model_copy(update={"version": version or newest, "held_back": version and newest, "run": ""})

    return json_files.update(store, KEY, Pointer, choose)
