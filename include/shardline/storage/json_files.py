"""Models as JSON files, with compare-and-swap for the few that ever change."""

import random
import time
from collections.abc import Callable

from pydantic import ValidationError

from shardline.errors import DatasetError, TransientError
from shardline.frozen import Frozen
from shardline.storage.base import Store

_ATTEMPTS = 30


def parse[M: Frozen](store: Store, key: str, model: type[M], data: bytes) -> M:
    try:
        return model.model_validate_json(data)
    except ValidationError as error:
        raise damaged(store, key) from error


def damaged(store: Store, key: str) -> DatasetError:
    return DatasetError(f"{store.uri(key)} is damaged, or not Shardline's. Restore it from a backup.")


def read[M: Frozen](store: Store, key: str, model: type[M]) -> M | None:
    data = store.read(key)
    return None if data is None else parse(store, key, model, data)


def update[M: Frozen](
    store: Store, key: str, model: type[M], change: Callable[[M | None], M], replace_damaged: bool = False
) -> M:
    """Store `change` of the current value, and return it. `change` may meet its own result, and must keep it."""
    for attempt in range(_ATTEMPTS):
        data, tag = store.read_tagged(key) or (None, None)
        try:
            current = None if data is None else parse(store, key, model, data)
        except DatasetError:
            if not replace_damaged:
                raise
            current = None
        wanted = change(current)
        if wanted == current or store.swap(key, wanted.to_bytes(), tag):
            return wanted
        time.sleep(random.uniform(0, 0.02 * attempt))
    raise TransientError(f"Other builds kept changing {store.uri(key)}. Run again.")
