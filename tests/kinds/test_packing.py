import random

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from shardline.kinds.packing import continued, pack_whole


def packed(lengths, max_length):
    ids = pa.array([[number] * length for number, length in enumerate(lengths)], pa.list_(pa.int32()))
    return pack_whole(pa.table({"input_ids": ids, "labels": ids}), max_length, 0).to_pylist()


@given(st.lists(st.integers(1, 30), min_size=1, max_size=60))
def test_every_example_is_whole_and_in_one_row(lengths):
    found = []
    for row in packed(lengths, 30):
        assert len(row["input_ids"]) == sum(row["seq_lengths"]) <= 30
        ids = iter(row["input_ids"])
        found += ([next(ids) for _ in range(length)] for length in row["seq_lengths"])
    assert sorted(found) == [[number] * length for number, length in enumerate(lengths)]


def test_rows_are_nearly_full_even_with_no_short_example():
    rng = random.Random(0)
    lengths = [90 + int(rng.gammavariate(4, 30)) for _ in range(5000)]
    assert sum(lengths) / (2048 * len(packed(lengths, 2048))) > 0.99


def test_a_document_of_one_token_takes_none_from_the_one_before():
    documents = pa.table({"input_ids": pa.array([[1, 2, 3], [4], [5, 6, 7, 8]], pa.list_(pa.int32()))})
    assert continued(documents, 3)["input_ids"].to_pylist() == [[1, 2, 3], [4], [5, 6], [7, 8]]


def test_no_example_is_predicted_from_the_one_before():
    (row,) = packed([3, 2, 1], 6)
    assert row["labels"] == [-100, 0, 0, -100, 1, -100]
