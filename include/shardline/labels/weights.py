"""Class weights and resampled class sizes, from the train split alone."""

import math
from collections.abc import Mapping, Sequence

from shardline.catalog.manifest import ClassWeights, Resampling
from shardline.spec.base import SplitName
from shardline.spec.splitting import Balance


def weigh_classes(
    labels: list[str], counts: Mapping[SplitName, list[int]], settings: Balance, seed: int, multi_label_rows: int | None
) -> ClassWeights:
    train, resampling = counts["train"], None
    if settings.resample != "none":
        resampling = Resampling(
            seed=seed, counts=resampled_counts(train, settings), weights_without=class_weights(train, settings)
        )
    return ClassWeights(
        scheme=settings.weights,
        labels=labels,
        counts=dict(counts),
        weights=class_weights(resampling.counts if resampling else train, settings),
        pos_weight=None if multi_label_rows is None else pos_weights(train, multi_label_rows, settings),
        resampling=resampling,
    )


def _worth(count: int, settings: Balance) -> float:
    """How much evidence a class of this size counts for."""
    if settings.weights == "effective":
        return (1 - settings.beta**count) / (1 - settings.beta)
    return float(count ** {"balanced": 1, "sqrt": 0.5, "none": 0}[settings.weights])


def class_weights(counts: Sequence[int], settings: Balance) -> list[float]:
    """A weight for each class.

    Scaled so that the mean over rows is 1, which makes `balanced` scikit-learn's. An empty class gets 0.
    """
    rows, total = sum(counts), sum(count / _worth(count, settings) for count in counts if count)
    return [_capped(rows / (total * _worth(count, settings)), settings) if count else 0.0 for count in counts]


def pos_weights(counts: Sequence[int], rows: int, settings: Balance) -> list[float]:
    """For `BCEWithLogitsLoss`: rows without each label, against rows with it."""
    return [
        _capped(_worth((rows - count) or count, settings) / _worth(count, settings), settings) if count else 0.0
        for count in counts
    ]


def _capped(weight: float, settings: Balance) -> float:
    return min(weight, settings.max_weight or math.inf)


def resampled_counts(counts: Sequence[int], settings: Balance) -> list[int]:
    if settings.resample == "over":
        least = round(max(counts) * settings.resample_ratio)
        return [count and max(count, least) for count in counts]
    most = round(min(filter(None, counts)) / settings.resample_ratio)
    return [min(count, most) for count in counts]
