"""`latest.json`: the version that readers get by default."""

from datetime import date, datetime

from shardline.catalog import mutable
from shardline.frozen import Frozen
from shardline.storage import Store

KEY = "latest.json"


class Pointer(Frozen):
    version: str
    data_date: date
    planned_at: datetime
    run: str
    """Lets a retry see that it was its own first attempt that moved the pointer."""


def read_pointer(store: Store) -> Pointer | None:
    return mutable.read(store, KEY, Pointer)


def advance(store: Store, candidate: Pointer) -> Pointer:
    """Point to `candidate` unless that would be a step back. Returns the pointer as it then stands."""

    def choose(current: Pointer | None) -> Pointer:
        if current is None:
            return candidate
        is_later = (candidate.data_date, candidate.planned_at) > (current.data_date, current.planned_at)
        return candidate if is_later and candidate.version != current.version else current

    return mutable.update(store, KEY, Pointer, choose)
