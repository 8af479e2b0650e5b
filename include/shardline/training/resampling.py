"""The index plan that over- or undersamples train. It follows from the labels, the seed and the class sizes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline.catalog.manifest import Resampling
from shardline.catalog.version import Version
from shardline.shuffling import shuffled


def resampling_of(version: Version, split: str, wanted: bool) -> Resampling | None:
    weights = version.manifest.class_weights
    return weights.resampling if weights and wanted and split == "train" else None


def resampled_rows(labels: NDArray[Any], resampling: Resampling) -> NDArray[Any]:
    """Row numbers in a seeded order. No row of a class comes twice before all have come once."""
    order = shuffled(len(labels), resampling.seed)
    order = order[np.argsort(labels[order], kind="stable")]
    classes = np.split(order, np.cumsum(np.bincount(labels, minlength=len(resampling.counts)))[:-1])
    chosen = np.concatenate([np.resize(rows, count) for rows, count in zip(classes, resampling.counts, strict=True)])
    return chosen[shuffled(len(chosen), resampling.seed + 1)]
