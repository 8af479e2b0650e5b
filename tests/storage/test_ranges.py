import random

from hypothesis import given
from hypothesis import strategies as st

from shardline.storage import ranges

DATA = random.Random(0).randbytes(300)


@given(steps=st.lists(st.tuples(st.sampled_from(["seek", "read", "read", "into"]), st.integers(0, 90)), max_size=20))
def test_any_reads_and_seeks_give_what_a_file_would(monkeypatch, steps):
    monkeypatch.setattr(ranges, "BLOCK_BYTES", 16)
    reader, position = ranges.RangeReader(lambda start, stop: DATA[start:stop], len(DATA)), 0
    for step, count in steps:
        if step == "seek":
            position = reader.seek(4 * count)
            continue
        target = bytearray(count)
        got = reader.read(count) if step == "read" else target[: reader.readinto(target)]
        assert got == DATA[position : position + count]
        position += len(got)
    assert reader.read() == DATA[position:]


def test_only_reading_in_order_fetches_ahead(monkeypatch):
    monkeypatch.setattr(ranges, "BLOCK_BYTES", 16)
    asked = []
    reader = ranges.RangeReader(lambda *bounds: asked.append(bounds) or DATA[slice(*bounds)], len(DATA))
    for position in (280, 0, 100):
        reader.seek(position)
        reader.read(20)
    assert asked == [(280, 300), (0, 20), (100, 120)]
    assert b"".join(iter(lambda: reader.read(1), b"")) == DATA[120:]
    assert sorted(asked[3:]) == [(start, min(start + 16, 300)) for start in range(120, 300, 16)]


@given(st.lists(st.binary(max_size=9), max_size=6), st.integers(0, 20), st.integers(0, 40), st.integers(1, 12))
def test_a_range_of_parts_reads_as_if_they_were_joined(parts, start, size, at_once):
    start = min(start, len(joined := b"".join(parts)))
    body, expected = ranges.PartsReader(parts, start, start + size), joined[start : start + size]
    assert b"".join(iter(lambda: body.read(at_once), b"")) == expected
    assert (body.seek(0, 2), body.seek(0), body.read()) == (len(expected), 0, expected)
