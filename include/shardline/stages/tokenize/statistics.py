"""Counts over tokenized examples."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import TokenStats
from shardline.tokenization.special_tokens import SpelledTokens

_MOST_ENDINGS = 8


def token_stats(
    tables: Iterable[pa.Table], cut_at: int | None, unknown_id: int | None, spelled: SpelledTokens
) -> TokenStats:
    lengths: Counter[int] = Counter()
    unknown = 0
    endings: set[int] = set()
    for chunk in (chunk for table in tables for chunk in table["input_ids"].chunks):
        values, counts = np.unique(pc.list_value_length(chunk).to_numpy(), return_counts=True)
        lengths.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        if len(endings) <= _MOST_ENDINGS:
            ends = chunk.offsets.to_numpy()
            endings.update(np.unique(chunk.values.to_numpy()[ends[1:][np.diff(ends) > 0] - 1]).tolist())
        if unknown_id is not None:
            unknown += int(np.count_nonzero(chunk.flatten().to_numpy() == unknown_id))
    rounded: Counter[int] = Counter()
    for length, count in sorted(lengths.items()):
        rounded[length - length % 10 ** max(len(str(length)) - 2, 0)] += count
    tokens = sum(length * count for length, count in lengths.items())
    return TokenStats(
        lengths=rounded,
        tokens=tokens,
        unknown=unknown,
        truncated=lengths[cut_at or -1],
        spelled=min(spelled.rows, lengths.total()),
        spelled_tokens=spelled.found,
        endings=sorted(endings) if len(endings) <= _MOST_ENDINGS else [],
    )
