"""`labels.json`: a label's id is its position, and the list only ever grows."""

from collections.abc import Callable

from shardline.catalog import mutable
from shardline.frozen import Frozen
from shardline.storage import Store

KEY = "labels.json"


class LabelList(Frozen):
    labels: list[str]


def read_labels(store: Store, published: list[str]) -> list[str]:
    """The list so far. Should the file be lost, the labels of the published version still hold."""
    stored = mutable.read(store, KEY, LabelList)
    return stored.labels if stored else published


def extend_labels(store: Store, published: list[str], missing_from: Callable[[list[str]], list[str]]) -> list[str]:
    def extend(current: LabelList | None) -> LabelList:
        known = current.labels if current else published
        return LabelList(labels=known + missing_from(known))

    return mutable.update(store, KEY, LabelList, extend).labels
