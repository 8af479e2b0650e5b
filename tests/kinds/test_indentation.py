import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.cleaning.trimming import trimmed, trimmed_column
from shardline.commands.init import guess_spec
from shardline.errors import GateError
from shardline.fingerprints.hashing import buffers_of, folded_hashes
from shardline.formats import Column
from shardline.spec import load_spec
from tests.formats.reading import read
from tests.support.project import auto_tokenizer

GPT2 = "openai-community/gpt2"
CODE = "def area(side):\n    if side < 0:\n        return None\n\n    return side * side"


def documents(project, texts, **clean):
    project.write("a.csv", [{"text": text} for text in texts])
    project.set(task={"kind": "text"}, tokenizer={"name": GPT2}, clean=clean, split={"ratios": {"train": 1}}).build()
    return sorted(auto_tokenizer(GPT2).decode(row["input_ids"][:-1]) for row in project.rows())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n \n    return a\n", "    return a"),
        ("\tReturn\n", "\tReturn"),
        ("  if a:\n    b()\n", "  if a:\n    b()"),
        ("  return a;\n}", "  return a;\n}"),
        (" One\n two", " One\n two"),
        (" stray\n", "stray"),
        ("  A sentence.\n", "A sentence."),
        ("  padded  ", "padded"),
        ("    \nbelow", "below"),
        ("     ", ""),
    ],
)
def test_indentation_is_told_from_stray_space(text, expected):
    assert trimmed(text) == expected


@given(st.lists(st.none() | st.lists(st.sampled_from([*"\t\n\r\x1c\x85\xa0\u3000aZé ", "  "])).map("".join)))
def test_a_column_is_trimmed_like_one_text_and_keeps_its_splits(texts):
    column = trimmed_column(pa.array(texts, pa.large_string()))
    assert column.to_pylist() == [text and trimmed(text) for text in texts]
    bare = pa.array([text and text.strip() for text in texts], pa.large_string())
    assert folded_hashes([buffers_of(column)]).tolist() == folded_hashes([buffers_of(bare)]).tolist()


def test_a_completion_continues_its_function(project):
    head, _, body = CODE.partition("\n")
    project.write("a.jsonl", [{"instruction": f"{head}\n", "output": f"{body}\n"}])
    project.set(task={"kind": "instruction", "prompt": "plain"}, tokenizer={"name": GPT2, "max_length": 99})
    project.set(clean={"unicode": "NFC", "control_characters": True, "mojibake": True, "html": True})
    project.set(split={"ratios": {"train": 1}}, output={"keep": []}).build()
    assert auto_tokenizer(GPT2).decode(project.rows()[0]["input_ids"]) == f"{CODE}<|endoftext|>"


def test_markup_leaves_indentation_behind(project):
    texts = ['<pre class="x">\n    a()\n    b()</pre>', "if c:<br>\td()", "<p>\n    Prose</p>"]
    assert documents(project, texts, html=True) == ["    a()\n    b()", "Prose", "if c:\n\td()"]


def test_indentation_is_no_word(project):
    assert documents(project, ["    one", "    two words"], min_words=2) == ["    two words"]


def test_a_text_to_classify_is_trimmed(project):
    project.write("a.jsonl", [{"text": "    one\n    two", "label": "a"}]).set(split={"ratios": {"train": 1}}).build()
    assert list(project.splits()) == ["one\n    two"]


@pytest.mark.parametrize(
    ("name", "content", "records"),
    [
        ("a.py", "import os\nimport re\n", 1),
        ("Makefile", "all:\n\ttrue\n", 1),
        ("a.js", '{"use": 1}\nrun()\n', 1),
        ("run", "#!/bin/sh\ntrue\n", 1),
        ("a.cs", "class A {\n    int b;\n}\n", 1),
        ("corpus.cs", "Dobrý den.\nNa shledanou.\n", 2),
        ("a.txt", "    One\n    Two\n", 2),
    ],
)
def test_source_code_is_one_record_a_file(name, content, records):
    assert len(read(name, content, [Column("text")], plain_text=True).rows) == records


def test_a_dataset_of_lines_of_code_is_told_how_to_stay_so(project):
    project.write("a.py", "".join(f"total += {number}\n" for number in range(30))).set(source={"text_record": "line"})
    project.set(task={"kind": "text"}, tokenizer={"name": GPT2}, split={"ratios": {"train": 1}}).build()
    assert project.version().manifest.rows.kept == 30
    with pytest.raises(GateError, match="text_record: line"):
        project.set(source={"text_record": None}).build()


def test_init_takes_code_for_documents(project):
    project.write("train.go", "package a\n").write("test.go", "import\tfmt\n\nfunc main() {\n\tfmt.Println(1)\n}\n")
    (path := project.spec_path()).write_text(guess_spec(project.raw, "code", project.folder))
    assert (load_spec(path).task.kind, load_spec(path).source.text_record) == ("text", "file")
    assert load_spec(path).source.uri == [project.raw]
