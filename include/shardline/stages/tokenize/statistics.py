"""Counts over tokenized examples."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import TokenStats
from shardline.spec.shard_schema import ShardSchema
from shardline.tokenization.special_tokens import SpelledTokens

_MOST_ENDINGS = 8


def token_stats(
    tables: Iterable[pa.Table], schema: ShardSchema, cut_at: int | None, unknown_id: int | None, spelled: SpelledTokens
) -> TokenStats:
    lengths: Counter[int] = Counter()
    unknown = truncated = 0
    endings: set[int] = set()
    for batch in (batch for table in tables for batch in table.to_batches()):
        sequences = [batch[column.name] for column in schema.sequences]
        sizes = np.array([pc.list_value_length(each).to_numpy() for each in sequences])
        values, counts = np.unique(sizes.sum(axis=0), return_counts=True)
        lengths.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        truncated += int(np.count_nonzero(sizes.max(axis=0) == cut_at))
        for ids, size in zip((each.flatten().to_numpy() for each in sequences), sizes, strict=True):
            if len(endings) <= _MOST_ENDINGS:
                endings.update(np.unique(ids[size.cumsum()[size > 0] - 1]).tolist())
            if unknown_id is not None:
                unknown += int(np.count_nonzero(ids == unknown_id))
    rounded: Counter[int] = Counter()
    for length, count in sorted(lengths.items()):
        rounded[length - length % 10 ** max(len(str(length)) - 2, 0)] += count
    tokens = sum(length * count for length, count in lengths.items())
    return TokenStats(
        lengths=rounded,
        tokens=tokens,
        unknown=unknown,
        truncated=truncated,
        spelled=min(spelled.rows, lengths.total()),
        spelled_tokens=spelled.found,
        endings=sorted(endings) if len(endings) <= _MOST_ENDINGS else [],
    )
