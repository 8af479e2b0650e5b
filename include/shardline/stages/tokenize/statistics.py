"""Counts over tokenized examples."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.artifacts.descriptors import SourcePlan
from shardline.catalog.manifest import SideStats, TokenStats
from shardline.jit import Array
from shardline.kinds import kind_of
from shardline.labels.distribution import summarize, without
from shardline.tokenization.encoder import Encoder

_MOST_ENDINGS = 8


def token_stats(tables: Sequence[pa.Table], plan: SourcePlan, encoder: Encoder | None = None) -> TokenStats:
    """`encoder` is the one that made the tables, and has seen their texts."""
    schema, tokenizer = plan.shard_schema, plan.tokenizer
    is_cut = kind_of(plan.spec).framing(tokenizer, plan.max_length).max_length is not None
    limits = np.array([[column.max_length or plan.max_length] for column in schema.sequences])
    unknown_id, spelled = tokenizer.unknown_id, encoder.spelled if encoder else None
    lengths: Counter[int] = Counter()
    truncated = 0
    totals, unknown, at_limit = np.zeros((3, len(limits)), np.int64)  # for each sequence
    endings: set[int] = set()
    for batch in (batch for table in tables for batch in table.to_batches()):
        sequences = [batch[column.name] for column in schema.sequences]
        sizes = np.array([pc.list_value_length(each).to_numpy() for each in sequences])
        values, counts = np.unique(sizes.sum(axis=0), return_counts=True)
        lengths.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        truncated += int(np.count_nonzero((sizes == limits).any(axis=0))) if is_cut else 0
        totals += sizes.sum(axis=1)
        at_limit += (sizes == limits).sum(axis=1)
        for number, (sequence, size) in enumerate(zip(sequences, sizes, strict=True)):
            ids = sequence.flatten().to_numpy()
            if len(endings) <= _MOST_ENDINGS:
                endings.update(np.unique(ids[size.cumsum()[size > 0] - 1]).tolist())
            if unknown_id is not None:
                unknown[number] += np.count_nonzero(ids == unknown_id)
    rounded: Counter[int] = Counter()
    for length, count in sorted(lengths.items()):
        rounded[length - length % 10 ** max(len(str(length)) - 2, 0)] += count
    sides = {}
    if any(column.role == "targets" for column in schema.sequences):
        for column, total, runs, cut in zip(schema.sequences, totals, unknown, at_limit, strict=True):
            characters = runs * (encoder.unknown_runs.mean_length(column.name) if encoder else 1)
            side = SideStats(known=int(total - runs), unknown=round(characters), truncated=int(cut))
            sides["output" if column.role == "targets" else "input"] = side
    return TokenStats(
        lengths=rounded,
        tokens=int(totals.sum()),
        unknown=int(unknown.sum()),
        truncated=truncated,
        spelled=min(spelled.rows, lengths.total()) if spelled else 0,
        spelled_tokens=spelled.found if spelled else [],
        endings=sorted(endings) if len(endings) <= _MOST_ENDINGS else [],
        values=summarize(_values(tables, plan)),
        sides=sides,
    )


def _values(tables: Sequence[pa.Table], plan: SourcePlan) -> Array:
    names = [column.name for column in plan.shard_schema.columns_of("values") if column.type == "float32"]
    return np.concat([np.zeros(0, np.float32), *(table[name].to_numpy() for table in tables for name in names)])


def _side_without(side: SideStats, gone: SideStats) -> SideStats:
    known = side.known - gone.known
    unknown = side.unknown * known // max(side.known, 1)  # the texts of the rows that go are not at hand
    return SideStats(known=known, unknown=unknown, truncated=side.truncated - gone.truncated)


def stats_without(stats: TokenStats, examples: pa.Table, plan: SourcePlan) -> TokenStats:
    gone = token_stats([examples], plan)
    less = {name: getattr(stats, name) - getattr(gone, name) for name in ("tokens", "unknown", "truncated")}
    less["values"] = without(stats.values, _values([examples], plan))
    less["sides"] = {name: _side_without(side, gone.sides[name]) for name, side in stats.sides.items()}
    lengths = dict(Counter(stats.lengths) - Counter(gone.lengths))
    spelled = stats.spelled * sum(lengths.values()) // stats.examples
    return stats.model_copy(update=less | {"lengths": lengths, "spelled": spelled})
