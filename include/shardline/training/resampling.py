"""The index plan that over- or undersamples train. It follows from the labels, the seed and the class sizes."""

import numpy as np

from shardline.catalog.manifest import Resampling
from shardline.jit import Array
from shardline.selection.splits import shuffled


def resampled_rows(labels: Array, resampling: Resampling) -> Array:
    """Row numbers in a seeded order. No row of a class comes twice before all have come once."""
    order = shuffled(len(labels), resampling.seed)
    order = order[np.argsort(labels[order], kind="stable")]
    classes = np.split(order, np.cumsum(np.bincount(labels, minlength=len(resampling.counts)))[:-1])
    chosen = np.concatenate([np.resize(rows, count) for rows, count in zip(classes, resampling.counts, strict=True)])
    return chosen[shuffled(len(chosen), resampling.seed + 1)]
