"""Which stored records `clean.erase` now lists. Only hashes of the values are stored."""

from collections.abc import Iterable
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import Manifest
from shardline.errors import DatasetError
from shardline.storage import Store
from shardline.storage.arrow_files import decode_table

SUBJECT, ERASED = "subject", "erased"
"""Of each record: the hash of its value, and whether it was erased."""


def is_listed(subjects: pa.Table, listed: pa.Table) -> pa.ChunkedArray:
    return pc.is_in(subjects[SUBJECT], listed[SUBJECT].combine_chunks())


def newly_listed(subjects: pa.Table, listed: pa.Table) -> pa.ChunkedArray:
    return pc.and_not(is_listed(subjects, listed), subjects[ERASED])


def holding_erased(store: Store, newest: Manifest, versions: Iterable[Manifest]) -> set[str]:
    """The versions that have records which `newest` would erase, or that cannot be shown to have none."""
    if not (erasure := newest.erasure) or not erasure.values:
        return set()
    if (data := store.read_large(erasure.listed)) is None:
        raise DatasetError(f"{store.uri(erasure.listed)} is missing. Build again to restore it.")
    listed, erased_already = decode_table(data), set(erasure.subjects)

    @cache
    def holds(path: str) -> bool:
        data = store.read_large(path)
        return data is None or bool(pc.any(newly_listed(decode_table(data, [SUBJECT, ERASED]), listed)).as_py())

    def is_clear(version: Manifest) -> bool:
        if not (own := version.erasure) or own.column != erasure.column:
            return False
        unsearched = {name for name, source in version.mix.items() if erasure.column in source.lacks}
        if any(name in newest.mix and erasure.column not in newest.mix[name].lacks for name in unsearched):
            return False
        return own.listed == erasure.listed or not any(map(holds, set(own.subjects) - erased_already))

    return {version.id for version in versions if not is_clear(version)}
