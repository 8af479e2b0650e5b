"""`claims/`: the fingerprints of every row that a dataset has given a split, so that no later version moves one.

A ledger only grows. A consent to move rows starts a new one, named after the version that it followed.
"""

from collections.abc import Iterable

from shardline.frozen import Frozen
from shardline.storage import Store, json_files

FOLDER = "claims"


class Template(Frozen):
    signature: list[int]
    pairs: list[int]
    """The hashes of its word pairs."""


class Boilerplate(Frozen):
    """Text that many rows share, and that is ignored when rows are compared."""

    openings: list[int] = []
    """The folded hashes of turns that many chats go through."""
    templates: list[Template] = []


class Part(Frozen):
    """The fingerprints of a unit, which may have left the source since."""

    fingerprints: str
    rows: int
    origins: str | None = None
    """Where its rows were read."""
    texts: str = ""
    """Its cleaned rows, for as long as the cache has them."""
    task: str = ""
    """A hash of the task that they were cleaned for."""
    signatures: str | None = None
    """Those that differ once templates are discounted."""
    boilerplate: str = ""
    """A hash of what `signatures` discounts."""


class Ledger(Frozen):
    settings: str
    """A hash of the spec's keys that decide splits."""
    parts: list[Part]
    splits: str
    """The split that each row of the parts was given, if any."""
    boilerplate: Boilerplate

    def files(self) -> list[str]:
        of_parts = (path for part in self.parts for path in (part.fingerprints, part.origins, part.signatures))
        return list(filter(None, [self.splits, *of_parts]))


def ledger_key(since: str) -> str:
    return f"{FOLDER}/{since}.json"


def read_ledger(store: Store, since: str) -> Ledger | None:
    return json_files.read(store, ledger_key(since), Ledger)


def replace_ledger(store: Store, since: str, old: Ledger | None, new: Ledger) -> bool:
    """Store `new`. False, with nothing stored, if another build has changed the ledger since `old` was read."""
    return (
        new == old
        or json_files.update(store, ledger_key(since), Ledger, lambda now: now if now and now != old else new) == new
    )


def files_of_ledgers(store: Store, since: Iterable[str]) -> set[str]:
    ledgers = {ledger_key(each): read_ledger(store, each) for each in set(since)}
    return {path for key, ledger in ledgers.items() if ledger for path in (key, *ledger.files())}
