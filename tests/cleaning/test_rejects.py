import orjson
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from shardline.catalog.origins import FILE, LINE
from shardline.cleaning.rejects import rejects_of_rows

cells = st.none() | st.text('a"\\\n\t\x00\x1f\x7fé🙂/')


@given(st.lists(st.builds(lambda one, other: {"text": one, 'a "b"': other}, cells, cells), min_size=2))
def test_a_record_is_its_row_as_json(rows):
    table = pa.Table.from_pylist([row | {FILE: "a.csv", LINE: 1} for row in rows])[1:]
    records = rejects_of_rows(table, pa.repeat("duplicate", len(table)))["record"]
    assert records.to_pylist() == [orjson.dumps(row).decode() for row in rows[1:]]
