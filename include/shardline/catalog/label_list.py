"""`labels.json`: a label's id is its position, and the list only ever grows.

The file lets builds that run at once agree. Where it is lost, damaged or out of date, the published manifests hold.
"""

from collections.abc import Callable
from functools import cache, partial

from shardline.catalog.version import manifests
from shardline.errors import DatasetError
from shardline.frozen import Frozen
from shardline.storage import Store, json_files

KEY = "labels.json"


class LabelList(Frozen):
    labels: list[str]


def stored_labels(store: Store) -> list[str] | None:
    stored = json_files.read(store, KEY, LabelList)
    return stored.labels if stored else None


def read_labels(store: Store, published: list[str]) -> list[str]:
    """The list so far, given the labels of `latest`."""
    try:
        return _continuing(published, stored_labels(store) or [])
    except DatasetError:
        return published


def extend_labels(store: Store, published: list[str], missing_from: Callable[[list[str]], list[str]]) -> list[str]:
    all_published = cache(partial(_longest_published, store, published))

    def extend(current: LabelList | None) -> LabelList:
        known = current.labels if current else []
        if known != published or missing_from(known):  # a backfill or a held-back version may have given out more ids
            known = _continuing(all_published(), known)
        return LabelList(labels=known + missing_from(known))

    return json_files.update(store, KEY, LabelList, extend, replace_damaged=True).labels


def _longest_published(store: Store, of_latest: list[str]) -> list[str]:
    lists = (each.labels for each in manifests(store) if each.labels)
    return max((_continuing(of_latest, labels) for labels in lists), key=len, default=of_latest)


def _continuing(published: list[str], labels: list[str]) -> list[str]:
    return labels if labels[: len(published)] == published else published
