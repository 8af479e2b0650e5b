import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline.errors import InputError
from shardline.formats import Column, ColumnType
from tests.formats.reading import read

ONE, TWO = '{"text": "one", "label": "a"}', '{"text": "two", "label": "b"}'
ROWS = [("one", "a"), ("two", "b")]

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("text"), inner))
records = st.fixed_dictionaries({"before": values, "text": st.text(), "label": st.text(max_size=3), "after": values})
SHAPES = {
    "lines": lambda rows, **options: "".join(json.dumps(row, **options) + "\n" for row in rows),
    "crlf": lambda rows, **options: "\r\n".join(json.dumps(row, **options) for row in rows),
    "array": json.dumps,
    "indented array": lambda rows, **options: json.dumps(rows, indent=2, **options),
    "indented objects": lambda rows, **options: "\n".join(json.dumps(row, indent=1, **options) for row in rows),
}


@settings(max_examples=200)
@given(st.lists(records, max_size=4), st.sampled_from(list(SHAPES)), st.booleans(), st.integers(1, 80))
def test_what_json_writes_reads_back_at_any_block_size(rows, shape, ensure_ascii, block_bytes):
    result = read("a.jsonl", SHAPES[shape](rows, ensure_ascii=ensure_ascii), block_bytes=block_bytes)
    assert (result.rows, result.rejects) == ([(row["text"], row["label"]) for row in rows], [])


@settings(max_examples=500)
@given(values, st.integers(0, 40), st.integers(0, 2), st.text('{}[]",:\\ 0-.eu1nt', max_size=2))
def test_a_damaged_line_is_judged_as_the_json_module_judges_it(value, position, cut, inserted):
    value = json.dumps(value)
    line = f'{{"other": {value[:position]}{inserted}{value[position + cut :]}, "text": "x", "label": "y"}}'
    try:
        expected = ([ROWS[0], (json.loads(line)["text"], "y"), ROWS[1]], [])
    except ValueError:
        expected = (ROWS, [(2, "malformed")])
    result = read("a.jsonl", f"{ONE}\n{line}\n{TWO}")
    assert (result.rows, result.rejects) == expected


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ('{"text": "stops in the mid', "malformed"),
        ('{"text": ', "malformed"),
        ('{"text": "x", "label": "y"} and more', "malformed"),
        ("[1, 2]", "malformed"),
        (r'{"text": "half \ud83d", "label": "x"}', "bad_unicode"),
        ('{"text": ["x"], "label": "x"}', "wrong_type"),
        ('{"text": "x", "label": "y", "label": "z"}', "repeated_key"),
        ('{"other": ' + "[" * 100_000, "too_deep"),
    ],
    ids=lambda value: value[:30],
)
def test_one_bad_line_costs_no_other(bad, reason):
    assert read("a.json", f"{ONE}\n\n{bad}\n{TWO}\n") == (ROWS, [1, 4], [(3, reason)])


@pytest.mark.parametrize("block_bytes", [7, 1000])
def test_one_bad_record_of_an_array_costs_no_other(block_bytes):
    content = f'[\n  {ONE},\n  {{\n    "text": "never closed,\n    "tags": [\n      {{}}\n    ]\n  }},\n  {TWO}\n]\n'
    assert read("a.json", content, block_bytes=block_bytes) == (ROWS, [2, 9], [(3, "malformed")])


@pytest.mark.parametrize("content", [f"[{ONE}, {TWO}", f"[\n{ONE},\n{TWO[:12]}"])
def test_an_array_that_is_cut_off_is_refused(content):
    with pytest.raises(InputError, match=r"a\.json is damaged or cut off"):
        read("a.json", content)


@pytest.mark.parametrize(
    "content", [f"{ONE}{TWO}", f"\ufeff{ONE}\n\ufeff{TWO}", f"{ONE},\r{TWO},", f"[{ONE}]\n[{TWO}]"]
)
def test_joined_files(content):
    assert read("part-0000", content).rows == ROWS


def test_numbers_are_one_label_and_strings_stay_as_typed():
    labels = {"1": "1", "1.0": "1", '"1"': "1", "1e0": "1", "0.50": "0.5", "100": "100", '"007"': "007", "true": "true"}
    content = "".join(f'{{"text": 1.10, "label": {label}}}\n' for label in labels)
    assert read("a.jsonl", content).rows == [("1.10", label) for label in labels.values()]


def test_nan_and_null_are_missing():
    assert read("a.jsonl", '{"text": NaN, "label": null}\n{"text": "x"}').rows == [(None, None), ("x", None)]


def test_fields_go_by_dotted_path_and_in_any_case():
    columns = [Column("body.文"), Column("label"), Column("body", ColumnType.ANYTHING, required=False)]
    content = '{"body": {"\\u6587": "x"}, "Label": "a"}\n{"body.文": "y", "label": "b", "LABEL": "no"}'
    assert read("a.jsonl", content, columns).rows == [("x", "a", '{"\\u6587": "x"}'), ("y", "b", None)]


@pytest.mark.parametrize("content", ['{"data": {"rows": []}}', '{"text": "x", "data": {"rows": 1}}\n' * 2])
def test_a_field_that_no_record_has_is_refused_with_those_found(content):
    with pytest.raises(InputError, match=r"a\.jsonl has no column .*'label'\. Found: .*'data\.rows'"):
        read("a.jsonl", content)


@pytest.mark.parametrize("block_bytes", [3, 1000])
@pytest.mark.parametrize("bad", [r'{"text": "a\q", "label": "x"}', '{"text": "never closed, "label": "x"}'])
@pytest.mark.parametrize("shape", ["[{}, {}, {}]", "{}{}{}", "[{},\n  {},\n  {}\n]", "[\n{},\n{},\n{}]"])
def test_a_bad_record_among_others_on_its_line_costs_none_of_them(shape, bad, block_bytes):
    for order in ((bad, ONE, TWO), (ONE, bad, TWO)):
        result = read("a.json", shape.format(*order), block_bytes=block_bytes)
        assert (result.rows, len(result.rejects)) == (ROWS, 1)


def test_a_table_saved_by_column_is_refused():
    with pytest.raises(InputError, match='orient="records"'):
        read("a.json", '{"text": {"0": "one", "1": "two"}, "label": {"0": "a", "1": "b"}}')


@pytest.mark.parametrize(
    ("spelling", "found"),
    [("Ticket ID", True), ("ticketId", True), ("TICKET-id", True), ("_ticket_id", False), ("ticket_id_", False)],
)
def test_a_name_may_be_spelt_as_in_a_header(spelling, found):
    columns = [Column("text"), Column("ticket_id", required=False)]
    files = {"a.jsonl": f'{{"text": "a", "{spelling}": "7"}}', "a.csv": f"text,{spelling}\na,7"}
    assert [read(*each, columns).rows for each in files.items()] == [[("a", "7" if found else None)]] * 2
