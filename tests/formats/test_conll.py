import io
from contextlib import nullcontext

import orjson
import pyarrow as pa
import pytest

from shardline.errors import InputError
from shardline.formats import Column, ColumnType, ReadRequest, read_records
from shardline.formats.lists import as_json
from shardline.kinds.tagging.cells import lists_in
from shardline.spec.layout import Layout

CONLL_2003 = """-DOCSTART- -X- -X- O

Oslo NNP B-NP B-LOC
#1 CD I-NP O

# # B-NP O
" " O O


broken NN O
line NN I-NP O

-DOCSTART- -X- -X- O
Lyon  NNP B-NP B-LOC"""
UNIVERSAL = """# newdoc
# text = du #vin
1-2|du|_|_|_|_|_|_|_|_
1|de|de|ADP|P|_|3|case|_|_
2|le|le|DET|D|_|3|det|_|_
2.1|est|_|AUX|_|_|_|_|_|_
3|#vin|vin|NOUN|N|_|0|root|_|_

1|10 000|_|NUM|_|_|0|root|_|_
2|_|_|SYM|S|_|1|dep|_|_
""".replace("|", "\t")


def read(name, text, tags="tags", block_bytes=1 << 20, **layout):
    columns = [Column(each, ColumnType.ANYTHING) for each in ("tokens", tags)]
    file = io.BytesIO(text.encode())
    request = ReadRequest(name, lambda: nullcontext(file), columns, Layout(**layout), block_bytes=block_bytes)
    found = []
    for records in read_records(request):
        cells = (map(orjson.loads, column.to_pylist()) for column in records.columns)
        found += [*zip(records.lines.tolist(), *cells, strict=True), *(each[:3] for each in records.rejects)]
    return sorted(found, key=lambda record: record[0])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_bytes", [1, 13, 1 << 20])
def test_a_sentence_is_a_record_at_its_first_line(line_end, block_bytes):
    assert read("eng.train", CONLL_2003.replace("\n", line_end), block_bytes=block_bytes) == [
        (3, ["Oslo", "#1"], ["B-LOC", "O"]),
        (6, ["#", '"'], ["O", "O"]),
        (10, "wrong_field_count", "broken NN O\nline NN I-NP O"),
        (14, ["Lyon"], ["B-LOC"]),
    ]


def test_conll_u_gives_its_words_and_any_field():
    assert read("a.conllu", UNIVERSAL) == [
        (1, ["de", "le", "#vin"], ["ADP", "DET", "NOUN"]),
        (9, ["10 000", "_"], ["NUM", "SYM"]),
    ]
    assert read("a.conllu", UNIVERSAL, "xpos")[1][2] == ["", "S"]
    assert read("eng.train", CONLL_2003, "pos_tags")[0][2] == ["NNP", "CD"]


@pytest.mark.parametrize(
    ("name", "text", "lines", "layout"),
    [
        ("a.txt", "in O\nOslo B\n\n#x O\ny O\n", (1, 4), {}),
        ("a.conll", "# doc0\nin O\nOslo B\n\n#x O\ny O\n", (1, 5), {}),
        ("a.tsv", "word\ttag\nin\tO\nOslo\tB\n\n#x\tO\ny\tO\n", (2, 5), {}),
        ("a.conll", "# id 7\tdomain=en\nin _ _ O\nOslo _ _ B\n\n#x _ _ O\ny _ _ O\n", (1, 5), {}),
        ("a.txt", "1\tin\tO\n2\tOslo\tB\n\n# a note\n1\t#x\tO\n2\ty\tO\n", (1, 4), {}),
        ("a.bio", "O\tin\nB\tOslo\n\nO\t#x\nO\ty\n", (1, 4), {"columns": ["tags", "tokens"]}),
    ],
)
def test_other_layouts(name, text, lines, layout):
    expected = [(lines[0], ["in", "Oslo"], ["O", "B"]), (lines[1], ["#x", "y"], ["O", "O"])]
    assert read(name, text, **layout) == expected


TABBED = 'said\tO\n"\tB\n\n1,2\tO\nOslo\tB\n'
HEADER = "word\ttag\n"


@pytest.mark.parametrize("block_bytes", [5, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [
        TABBED.replace('"', '""""'),
        TABBED.replace('"', '""""').replace("1,2", '"1,2"').replace("\n\n", "\n\t\n"),
        '"word"\t"tag"\n"said"\t"O"\n""""\t"B"\n""\t""\n"1,2"\t"O"\n"Oslo"\t"B"\n',
        TABBED.replace("\n", "\r\r\n"),
        TABBED.replace("\t", " \t "),
        TABBED.replace("\n\n", "\n\xa0\n") + "\x1a\0",
        HEADER + TABBED.replace("\n\n", f"\n\ufeff{HEADER}"),
        f"```conll\n# made by hand\n{TABBED}```",
        'tag\tword\nO\tsaid\nB\t"\n\nO\t1,2\nB\tOslo\n',
        '\tword\tlabel\tscore\n7\tsaid\tO\t1\n8\t"\tB\t1\n\n9\t1,2\tO\t1\n10\tOslo\tB\t1\n',
    ],
)
def test_ways_of_saving(text, block_bytes):
    found = [record[1:] for record in read("a.conll", text, block_bytes=block_bytes)]
    assert found == [(["said", '"'], ["O", "B"]), (["1,2", "Oslo"], ["O", "B"])]


@pytest.mark.parametrize("words", [['"so"', "a"], ['"so,"', ","], ['"so,"', '"'], ['""', "a"]])
def test_quotes_that_no_spreadsheet_wrote_are_text(words):
    assert read("a.conll", "".join(f"{word}\tO\n" for word in words)) == [(1, words, ["O", "O"])]


def test_a_header_is_found_under_a_title():
    assert read("a.conll", f"Export of May\n\n{HEADER}{TABBED}")[1] == (4, ["said", '"'], ["O", "B"])


@pytest.mark.parametrize(("text", "cause"), [("a;O\nb;O\n", "no tag beside"), ("a O\n\n" * 20, "after every word")])
def test_lone_words_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read("a.conll", text)


def test_words_that_are_numbers_are_not_taken_for_a_numbering():
    assert read("a.conll", "1 O\n2-1 B\n\n1 O\n3.5 B\n") == [
        (1, ["1", "2-1"], ["O", "B"]),
        (4, ["1", "3.5"], ["O", "B"]),
    ]


@pytest.mark.parametrize("text", ["1\tin\tO\t-\t-\n2\tit\tO\t-\t-\n", "".join(f"O\tw{n}\n" for n in range(50))])
def test_fields_that_cannot_be_told_are_refused(text):
    with pytest.raises(InputError, match=r"Name each field in source\.columns"):
        read("a.conll", text)


def test_lists_in_every_style():
    words = ["it's", 'a "b"', "\\", "", "é🙂", "\n\0\x1f", "\xa0", "],[", "\u200b"]
    styles = [orjson.dumps(words).decode(), repr(words), ascii(words), f"[{'\n '.join(map(repr, words))}]"]
    cells = [*styles, r'["\ud83d\ude42"]', "[0 -1\n 12]", "[0. 1.]", "[np.str_('a')]", '{a,"b c"}', " [ ] "]
    expected = [*[words] * 4, ["🙂"], ["0", "-1", "12"], ["0", "1"], ["a"], ["a", "b c"], []]
    no_lists = [None, "", "a b", '["a", null]', '[["a"]]', "['a' ... 'z']", '["a"', '["a"]x', r'["\ud83d"]', '["a\\']
    lists = lists_in(pa.array(cells + no_lists, pa.large_string()))
    assert lists.to_pylist() == expected + [None] * len(no_lists)
    assert as_json(lists).to_pylist() == [orjson.dumps(each).decode() for each in expected] + [None] * len(no_lists)
