"""Which split a row belongs to."""

from collections.abc import Mapping

import numpy as np

from shardline.jit import Array
from shardline.shuffling import seeded
from shardline.spec.base import SPLITS, SplitName


def hashed_splits(keys: Array, ratios: Mapping[SplitName, float], seed: int) -> Array:
    """Each row's split, from its own key alone."""
    draws = seeded(keys, seed) >> np.uint64(32)
    edges = [round(sum(ratios.get(split, 0) for split in SPLITS[:count]) * (1 << 32)) for count in (1, 2)]
    return (draws >= edges[0]).astype(np.uint8) + (draws >= edges[1])


def stratified_splits(keys: Array, classes: Array, ratios: Mapping[SplitName, float], seed: int) -> Array:
    """Splits that give each class its shares to the nearest row, and train at least one."""
    order = np.lexsort([seeded(keys, seed), classes])
    sizes = np.bincount(classes)
    exact = np.outer(sizes, [ratios.get(split, 0) for split in SPLITS]).round(6)
    counts = exact.astype(np.int64)
    claims = np.where((counts == 0) & (np.arange(len(SPLITS)) == 0), 2, exact - counts)
    counts += np.argsort(np.argsort(-claims, kind="stable")) < (sizes - counts.sum(axis=1))[:, None]
    splits = np.empty(len(keys), np.uint8)
    splits[order] = np.repeat(np.tile(np.arange(len(SPLITS)), len(sizes)), counts.ravel())
    return splits
