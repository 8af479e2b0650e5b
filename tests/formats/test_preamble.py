import pytest

from shardline.errors import InputError
from shardline.formats import Column
from tests.formats.reading import read
from tests.support.project import as_csv, make_rows

TABLE = "text,label\none,a\n"


@pytest.mark.parametrize(
    "title",
    ["Tickets\n\n", "Tickets,\n,\n", "Tickets, December 2026\n", '"Tickets,\nDecember"\n', "sep=,\n", "# note\n" * 30],
)
def test_a_title_is_no_record(title):
    assert read("a.csv", title + TABLE) == ([("one", "a")], [title.count("\n") + 2], [])


@pytest.mark.parametrize(
    ("above", "lines"),
    [("early,b\n", [1]), ('Tickets\n"two\nlines",b\n#tag,b\n', [2, 4]), ("early;b\n", [1]), ("1,early,b\r\n", [1])],
)
def test_what_may_be_a_record_is_counted(above, lines):
    assert read("a.csv", above + TABLE).rejects == [(line, "above_header") for line in lines]


@pytest.mark.parametrize(("above", "rejects"), [("Tickets\n\n", []), ("early\n", [(1, "above_header")])])
def test_with_one_column_a_title_stands_apart(above, rejects):
    assert read("a.csv", f"{above}text\none\n", [Column("text")]).rejects == rejects


@pytest.mark.parametrize("above", ["early,b\n" * 4, "early, b\n" * 4, "body,class\n" + "early,b\n" * 9, "x\n" * 30])
def test_a_table_above_the_header_is_refused(above):
    with pytest.raises(InputError, match=r"a\.csv has records from line 1, above its header.*Move the header"):
        read("a.csv", above + TABLE)


def test_a_build_accounts_for_it(project):
    summary = project.write("a.csv", "early,good\n" + as_csv(make_rows(200))).build()
    assert (summary.rows.read, project.rejects()) == (201, [(1, "above_header")])
