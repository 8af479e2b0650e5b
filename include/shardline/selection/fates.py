"""A row's fate is one byte: its split's position in SPLITS, or one of these reasons."""

from shardline.reasons import Reason
from shardline.spec.base import SPLITS

TRAIN, VALIDATION, TEST = range(3)
DUPLICATE, LABEL_CONFLICT, LEAK, NEAR_COPY, NEAR_DUPLICATE, CONTAMINATED = range(3, 9)
NAMES: list[str] = [
    *SPLITS,
    Reason.DUPLICATE,
    Reason.LABEL_CONFLICT,
    Reason.LEAK,
    Reason.NEAR_COPY,
    Reason.NEAR_DUPLICATE,
    Reason.CONTAMINATED,
]
GONE = len(NAMES)
"""Of a row that was published once, and is no longer in the input."""
