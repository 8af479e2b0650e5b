"""Counts the classes of tokens in the shards, since a word that gives no token has a tag but no label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.jit import Array, kernel
from shardline.spec.shard_schema import IGNORED, ShardSchema


@kernel
def _count(labels: Array, totals: Array) -> None:
    for label in labels:
        totals[label - IGNORED] += 1  # IGNORED too, since a test for it could not be predicted


def token_classes(shard: pa.Table, schema: ShardSchema) -> dict[int, int]:
    """Tokens by the id of their class. Empty unless tokens have classes."""
    if not schema.classes_by_token:
        return {}
    labels = pc.list_flatten(shard[schema.columns_of("classes")[0].name]).to_numpy()
    _count(labels, totals := np.zeros(labels.max(initial=0) - IGNORED + 1, np.int64))
    return {number: count for number, count in enumerate(totals[-IGNORED:].tolist()) if count}
