"""A row's fate is one byte: its split's position in SPLITS, or one of these reasons."""

from shardline.reasons import Reason
from shardline.spec.base import SPLITS

TRAIN, VALIDATION, TEST = range(3)
DUPLICATE, LABEL_CONFLICT, LEAK = range(3, 6)
NAMES: list[str] = [*SPLITS, Reason.DUPLICATE, Reason.LABEL_CONFLICT, Reason.LEAK]
