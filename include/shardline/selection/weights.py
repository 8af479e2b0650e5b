"""Class weights, from the train split alone."""

from collections.abc import Sequence


def balanced_weights(counts: Sequence[int]) -> list[float]:
    """As scikit-learn's "balanced" over the classes that have rows. The others get 0."""
    total, present = sum(counts), sum(count > 0 for count in counts)
    return [total / (present * count) if count else 0.0 for count in counts]
