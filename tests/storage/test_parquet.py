"""Shards as Shardline writes them, read by PyArrow."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline.storage import parquet
from shardline.storage.parquet import encode_parquet


def any_table(rng):
    rows = int(rng.choice([1, 7, 8, 9, 300]))
    lengths = rng.integers(0, rng.choice([1, 3, 20, 400]), rows)
    offsets, count = np.append(0, np.cumsum(lengths)).astype(np.int32), int(lengths.sum())
    top = int(rng.choice([1, 2, 256, 257, 50_000, 1 << 21, (1 << 31) - 1]))
    ids = rng.integers(0, top, count, np.int32)
    trained = np.repeat(rng.random(count) < 0.5, rng.integers(1, 30, count))[:count]
    texts = [rng.choice([None, "", "é\0", "x" * 300]) for _ in range(rows)]
    lists = {
        "ids": ids,
        "labels": np.where(trained, ids, np.int32(-100)),
        "types": trained.astype(np.int8),
        "shares": rng.random(count, np.float32),
    }
    return pa.table(
        {name: pa.ListArray.from_arrays(offsets, values) for name, values in lists.items()}
        | {"class": rng.integers(0, 5, rows), "large": rng.integers(-(1 << 62), 1 << 62, rows)}
        | {"value": rng.random(rows, np.float32), "wanted": rng.random(rows) < 0.5}
        | {f"kept.{'ü' * number}": pa.array(texts, pa.string()) for number in range(rng.choice([1, 9]))}
        | {"nothing": pa.nulls(rows, pa.string())}
    )


def file_of(table):
    return b"".join(encode_parquet(table))


@pytest.mark.parametrize("group_bytes", [200_000, 4 << 20])
def test_any_table_is_read_back_whole(monkeypatch, group_bytes):
    monkeypatch.setattr(parquet, "GROUP_BYTES", group_bytes)
    rng = np.random.default_rng(group_bytes)
    for _ in range(25):
        table = any_table(rng)
        assert pq.read_table(pa.BufferReader(file_of(table))).equals(table)
        part = table.slice(len(table) // 3)
        assert file_of(pa.concat_tables([table.slice(0, len(table) // 3), part])) == file_of(table)
        assert pq.read_table(pa.BufferReader(file_of(part))).equals(part)


def test_the_most_distinct_ids_are_read_back():
    ids = np.random.default_rng(0).permutation((1 << 22) - 1).astype(np.int32)
    table = pa.table({"ids": pa.ListArray.from_arrays([0, len(ids)], ids)})
    assert pq.read_table(pa.BufferReader(file_of(table))).equals(table)


def test_untrained_tokens_take_next_to_no_room():
    table = pa.table({"labels": pa.array([[-100] * 1000 + [5, 6]] * 100, pa.list_(pa.int32()))})
    assert len(file_of(table)) < 2000
