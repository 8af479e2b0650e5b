import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline.errors import InputError
from shardline.formats import Column, ColumnType
from tests.formats.reading import COLUMNS, read

ROWS = [("one", "a"), ("two", "b")]
WITH_NOTE = (*COLUMNS, Column("note", ColumnType.ANYTHING, required=False))

cell = st.lists(st.sampled_from([*',;\t|"\n \\é🙂', "\r\n", '""', "word", "eight+ bytes"]), max_size=6).map("".join)


@settings(max_examples=300)
@given(
    rows=st.lists(st.tuples(cell, cell.map("x".__add__)), max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block_bytes=st.integers(1, 80),
)
def test_what_csv_writes_reads_back_at_any_block_size(rows, delimiter, ending, quoting, block_bytes):
    out, lines = io.StringIO(), []
    writer = csv.writer(out, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerow(["text", "label"])
    for row in rows:
        lines.append(out.getvalue().count("\n") + 1)
        writer.writerow(row)
    assert read("a.csv", out.getvalue(), block_bytes=block_bytes, quote='"') == (rows, lines, [])


@given(st.text('ab,"\n\r\t ', max_size=60), st.sampled_from(",\t"), st.integers(1, 20))
def test_any_bytes_read_the_same_at_any_block_size(body, delimiter, block_bytes):
    def outcome(**options):
        try:
            return read("a.csv", f"text{delimiter}label\n{body}", **options)
        except InputError as error:
            return str(error)

    assert outcome(block_bytes=block_bytes) == outcome()


@pytest.mark.parametrize(
    "content",
    [
        "text,label\none,a\ntwo,b",
        "\ufefftext,label\r\none,a\r\ntwo,b\r\n",
        "text,label\rone,a\rtwo,b\r",
        "text,label\r\r\none,a\r\r\ntwo,b\r\r\n",
        "sep=;\n LABEL ;Text\na;one\nb;two\n",
        "Export of text and label\n\nRun on 1 May,\ntext|label\none|a\ntwo|b\n",
        "text,label\none,a,\ntwo,b,\n",
        "text,label,\none,a\ntwo,b,,\n",
        ",text,,label,extra\n0,one,,a,x\n1,two,y,b,\n",
        "text,label\n\none,a\n,\n  \ntwo,b\n\n",
        '"text", "label"\n"one", "a"\n "two" ,b\n',
    ],
)
def test_a_file_as_people_save_it(content):
    result = read("a.csv", content)
    assert (result.rows, result.rejects) == (ROWS, [])


def test_no_header():
    assert read("a.txt", "a;one\nb;two\n", names=["label", "text"]) == (ROWS, [1, 2], [])
    with pytest.raises(InputError, match=r"a\.csv has no column .* Found: 'one', 'a'.*source\.columns"):
        read("a.csv", "one,a\ntwo,b\n")


def test_nothing_is_type_guessed():
    values = ["NA", "None", "null", "007", "1_2", "1.0", "2024-01-01", "TRUE", "nan"]
    assert read("a.csv", "text,label\n" + "".join(f"{v},{v}\n" for v in values)).rows == [(v, v) for v in values]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("cheap, cheerful,x", "wrong_field_count"),
        ("no label", "wrong_field_count"),
        ('"never closed,x', "broken_quote"),
        ('"said "no" twice",x', "broken_quote"),
        ("text,label", "repeated_header"),
    ],
)
def test_one_bad_record_costs_no_other(bad, reason):
    result = read("a.csv", f'text,label\n"two\nlines",a\n{bad}\nplain,b\n"with, comma",c\n')
    assert result == ([("two\nlines", "a"), ("plain", "b"), ("with, comma", "c")], [2, 5, 6], [(4, reason)])


def test_the_tail_of_a_broken_record_is_not_a_row():
    result = read("a.csv", 'text,label\n"said "no"\nthen, later\nleft",x\none,a\n')
    assert result == (ROWS[:1], [5], [(2, "broken_quote")])


@pytest.mark.parametrize("end", ["", ","])
def test_a_stray_comma_cannot_hide_in_an_empty_last_column(end):
    result = read("a.csv", f"text,label,note\none,a,{end}\ncheap, cheerful,x,{end}\ntwo,b,{end}\n")
    assert (result.rows, result.rejects) == (ROWS, [(3, "wrong_field_count")])


def test_a_lone_carriage_return_is_text():
    assert read("a.csv", "text,label\nfirst\rsecond,a\n").rows == [("first\rsecond", "a")]


@pytest.mark.parametrize(
    "texts", [['"Opens', "plain", 'ten inches, 10"'], ['"Quoted" start', '"Whole"'], ['5" by 7"', '"never closed']]
)
def test_tab_separated_without_quoting(texts):
    rows = [(text, "a") for text in texts]
    assert read("a.tsv", "text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts)).rows == rows


def test_tab_separated_with_quoting_that_shows_late():
    content = "text\tlabel\n" + "plain\ta\n" * 200_000 + '"said ""no""\tand\nleft"\tb\n'
    assert read("a.tsv", content).rows[-1] == ('said "no"\tand\nleft', "b")


def test_a_quote_that_may_swallow_records_is_not_guessed_at():
    content = 'text,label\n"Opens,a\nplain,b\nten inches 10",c\n'
    with pytest.raises(InputError, match=r"a\.csv, line 2.*source\.quote"):
        read("a.csv", content)
    assert (len(read("a.csv", content, quote="none").rows), len(read("a.csv", content, quote='"').rows)) == (3, 1)


def test_backslash_escapes():
    assert read("a.csv", 'text,label\n"a \\"b\\" \\\\ \\n",x\n', escape="\\").rows == [('a "b" \\ \\n', "x")]


def test_a_field_of_megabytes():
    text = 'line\r\n"quoted" ' * 300_000
    quoted = text.replace('"', '""')
    assert read("a.csv", f'text,label\r\n"{quoted}",a\r\ntwo,b').rows == [(text, "a"), ("two", "b")]


def test_an_optional_column_may_be_absent():
    assert read("a.csv", "text,label\none,a\n", WITH_NOTE).rows == [("one", "a", None)]


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(InputError, match="2 columns named 'text'"):
        read("a.csv", "text,label,text\none,a,two\n")


@pytest.mark.parametrize("closing", ['ten inches 10",b', '", odd",b', '10",b,extra'])
def test_an_open_quote_does_not_swallow_records(closing):
    result = read("a.csv", f'text,label\n"x, y",a\none,b\n"opens,a\ntwo,b\n\nthree,a\n{closing}\nlast,a\n')
    assert {"x, y", "one", "two", "three", "last"} <= {text for text, _ in result.rows}
    assert (result.rejects[0], len(result.rows) + len(result.rejects)) == ((4, "broken_quote"), 7)


def test_a_text_of_several_lines_with_a_comma_on_each_is_one_record():
    result = read("a.csv", 'label,text\na,"Hi\nthanks, bye\nregards, Jo"\nb,fine\n')
    assert result.rows == [("Hi\nthanks, bye\nregards, Jo", "a"), ("fine", "b")]


@pytest.mark.parametrize(
    "content",
    [
        "text,label\r\none,a\rtwo,b\r",
        'text,"Notes\n(optional)",label\none,x,a\ntwo,y,b\n',
        'text,label,"Notes\n(optional)"\none,a,x\ntwo,b,y\n',
        '\ufeff"text","label"\n"one","a"\n\ufeff"text","label"\n"two","b"\n',
        "text,label\n----,-----\none,a\ntwo,b\n",
        "Columns: id, text, label\nid,text,label\n1,one,a\n2,two,b\n",
    ],
)
def test_joined_and_decorated_exports(content):
    result = read("a.csv", content)
    assert result.rows == ROWS
    assert {reason for _, reason in result.rejects} <= {"repeated_header"}


def test_a_second_header_in_another_order_is_refused():
    with pytest.raises(InputError, match="line 3: a second header"):
        read("a.csv", "text,label\none,a\nlabel,text\nb,two\n")


def test_a_stray_comma_cannot_hide_in_a_trailing_delimiter():
    assert read("a.csv", "text,label,\none,a,\ncheap, cheerful,x\ntwo,b,\n") == (
        ROWS,
        [2, 4],
        [(3, "wrong_field_count")],
    )


def test_with_no_header_a_doubtful_delimiter_is_not_guessed():
    with pytest.raises(InputError, match=r"Set source\.delimiter"):
        read("a.csv", "hi, you;a\nyo, me;b\n", names=["text", "label"])
