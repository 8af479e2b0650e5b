"""Stores a version's tables under the hash of their bytes, so that versions share them."""

import hashlib
from collections.abc import Sequence

from shardline.catalog.manifest import StoredFile
from shardline.storage import Store
from shardline.storage.base import Data


def publish_table(store: Store, folder: str, parts: Sequence[Data], suffix: str, rows: int) -> StoredFile:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    path = f"{folder}/{digest.hexdigest()[:32]}.{suffix}"
    store.write(path, *parts)
    return StoredFile(path=path, bytes=sum(map(len, parts)), sha256=digest.hexdigest(), rows=rows)
