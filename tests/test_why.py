"""Every row leads to its file and line, and every reject to what beat it."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shardline
from shardline.cli import main
from shardline.reasons import MEANINGS, Reason
from shardline.spec.base import SPLITS
from tests.support.project import Project, as_jsonl, make_rows, write_chats

LONG = " ".join(row["text"] for row in make_rows(6, 9))
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def why(project, capsys):
    def ask(*arguments, code=0, as_json=True):
        capsys.readouterr()
        assert main(["why", project.out, *arguments, *(["--json"] if as_json else [])]) == code
        out, err = capsys.readouterr()
        return json.loads(out) if as_json and out else out + err

    return ask


def losers(project):
    def short(origin):
        return origin and f"{Path(origin['file']).name}:{origin['line']}{' gone' if origin.get('gone') else ''}"

    return [(short(row), row["reason"], short(row["beaten_by"])) for row in project.version().rejects().to_pylist()]


def lines_of(answer):
    return [record["line"] for record in answer["records"]]


def test_every_reason_has_a_meaning():
    assert set(MEANINGS) == set(Reason)


@pytest.mark.parametrize(
    ("kind", "pack", "file_format"),
    [
        ("classification", False, "arrow"),
        ("text", False, "parquet"),
        ("text", True, "arrow"),
        ("chat", True, "parquet"),
    ],
)
def test_origins_are_in_the_order_of_the_rows(project, monkeypatch, kind, pack, file_format):
    monkeypatch.setattr("shardline.artifacts.grouping.UNIT_BYTES", 1)
    for name, seed in (("a.jsonl", 1), ("b.jsonl", 2)):
        rows = [
            row
            | {
                "id": f"{name}:{line}",
                "messages": [{"role": role, "content": row["text"]} for role in ("user", "assistant")],
            }
            for line, row in enumerate(make_rows(60, seed), 1)
        ]
        rows[7] = rows[3]
        project.write(name, rows)
    length = {"chat": 80, "text": 9}.get(kind, 32)
    project.set(task={"kind": kind}, output={"keep": ["id"], "format": file_format}, gates={"max_set_aside": "1"})
    summary = project.set(tokenizer={"name": DECODER, "max_length": length, "pack": pack}).build()
    assert (kind == "chat") == ("over_max_length" in summary.rows.set_aside)

    def spelt(file, line):
        return (
            list(map(spelt, file, line, strict=True))
            if isinstance(file, list)
            else f"{file.removeprefix(project.raw + '/')}:{line}"
        )

    for name, split in shardline.load(project.out).items():
        origins = project.version().origins(name)
        assert origins.column_names == ["file", "line"]
        assert [spelt(**origin) for origin in origins.to_pylist()] == list(split["id"])
        assert not {"file", "line"} & set(split.column_names)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("last", [(1, "label_conflict", 3), (2, "label_conflict", 3), (4, "duplicate", 3)]),
        ("first", [(2, "duplicate", 1), (3, "label_conflict", 1), (4, "label_conflict", 1)]),
        ("drop", [(line, "label_conflict", other) for line, other in ((1, 4), (2, 4), (3, 1), (4, 1))]),
    ],
)
def test_repeats_name_their_winner(project, rule, expected):
    rows = [{"text": "same", "label": label} for label in ("bad", "bad", "good", "good")]
    project.write("b.jsonl", rows).write("a.csv", make_rows(30)).set(clean={"on_conflict": rule}).build()
    assert losers(project) == [(f"b.jsonl:{line}", reason, f"b.jsonl:{winner}") for line, reason, winner in expected]


def test_leaks_near_copies_and_retractions_name_theirs(project, why):
    held = [{"text": LONG, "label": "bad"}, {"text": "Hello there", "label": "bad"}]
    train = [{"text": text, "label": "bad"} for text in ("hello  THERE", LONG + " too", "hello  THERE", "no", "no")]
    train[4]["label"] = "-1"
    project.write("train/b.jsonl", train).write("train/a.csv", make_rows(200)).write("test.jsonl", held)
    splits = {"train": f"{project.raw}/train", "test": f"{project.raw}/test.jsonl"}
    project.set(source={"uri": None, "splits": splits}, task={"unlabelled": "-1"}).build()
    assert losers(project) == [
        ("b.jsonl:1", "leak", "test.jsonl:2"),
        ("b.jsonl:2", "near_copy", "test.jsonl:1"),
        ("b.jsonl:3", "duplicate", "b.jsonl:1"),
        ("b.jsonl:4", "label_conflict", "b.jsonl:5"),
        ("b.jsonl:5", "unlabelled", None),
    ]
    (record,) = why("b.jsonl:3")["records"]
    last = record["beaten_by"]["beaten_by"]
    assert (record["beaten_by"]["reason"], last["split"], last["labels"]) == ("leak", "test", ["bad"])
    assert "hello there" in last["text"]
    report = Path(project.out, "versions", project.version().id, "report.html").read_text(encoding="utf-8")
    assert f"beaten by {project.raw}/test.jsonl:1" in report


def test_a_winner_that_has_left_the_source_is_named_as_gone(project, why, capsys):
    project.set(split={"from_date": {"test": "2026-01-02"}}, gates={"max_rows_lost": "1"})
    project.write_day(1, make_rows(30, 1), "a.jsonl").write_day(2, make_rows(9, 2), "b.jsonl").build()
    project.write_day(1, make_rows(30, 3), "a.jsonl").write_day(3, [make_rows(30, 1)[4], *make_rows(9, 4)], "c.jsonl")
    project.build()
    assert losers(project) == [("c.jsonl:1", "leak", "a.jsonl:5 gone")]
    assert "a.jsonl:5, as an earlier version read it" in why("c.jsonl:1", as_json=False)
    main(["show", project.out, "--rejects"])
    assert "a.jsonl:5 of an earlier version)" in capsys.readouterr().out


@settings(max_examples=12)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 7), st.sampled_from("ab")), min_size=1, max_size=9), min_size=2, max_size=3
    )
)
def test_each_record_is_in_one_place_and_each_winner_has_its_text(tmp_path_factory, days):
    project, texts = Project(tmp_path_factory.mktemp("days")), [row["text"] for row in make_rows(8)]
    project.set(gates=dict.fromkeys(["max_set_aside", "max_rows_lost"], "1"))
    records = {}
    for day, drawn in enumerate(days, 1):
        rows = [{"text": texts[text], "label": label} for text, label in drawn] + make_rows(9, day)
        project.write_day(day, rows).build()
        records |= {(f"{project.raw}/dt=2026-01-0{day}/part.jsonl", n): row for n, row in enumerate(rows, 1)}
    version = project.version()
    kept = [tuple(each.values()) for split in version.manifest.splits for each in version.origins(split).to_pylist()]
    rejects = version.rejects().to_pylist()
    assert sorted(kept + [(each["file"], each["line"]) for each in rejects]) == sorted(records)
    for reject in rejects:
        winner = reject["beaten_by"]["file"], reject["beaten_by"]["line"]
        own, theirs = records[reject["file"], reject["line"]], records[winner]
        assert (winner in kept, own["text"], own == theirs) == (True, theirs["text"], reject["reason"] == "duplicate")


def test_a_line_is_found_by_the_spans_alone(project, why, monkeypatch):
    monkeypatch.setattr("shardline.artifacts.grouping.UNIT_BYTES", 1)
    monkeypatch.setattr("shardline.formats.batches.BLOCK_BYTES", 1)
    monkeypatch.setattr("shardline.formats.cells.ROWS_PER_SCAN", 10)
    rows = [row | {"text": row["text"] + "\nmore"} for row in make_rows(40)]
    project.write_day(1, rows, "a.csv").write_day(2, make_rows(5, 1), "a.csv").build()
    version, splits = project.version(), shardline.load(project.out)
    assert len(version.manifest.units) == 5
    shutil.rmtree(project.raw)
    shutil.rmtree(f"{project.out}/cache")
    for number in (0, 9, 10, 39):
        for line in (2 * number + 2, 2 * number + 3):
            answer = why(f"dt=2026-01-01/a.csv:{line}")
            (record,) = answer["records"]
            assert splits[record["split"]][record["row"]]["text"] == rows[number]["text"]
            assert len(answer["notes"]) == line % 2
    for shard in version.manifest.shards:
        if shard.span.lines != (2, 20):
            os.remove(version.store.uri(shard.origins.path))
    assert lines_of(why("dt=2026-01-01/a.csv:4")) == [4]
    assert main(["verify", project.out]) == 65
    assert why("dt=2026-01-01/a.csv:1")["notes"] == ["No record starts at line 1."]
    assert "may be any of 2 files" in why("a.csv:2", code=65)
    assert "read no file b.csv" in why("b.csv:2", code=65)
    assert "is not FILE:LINE" in why("a.csv", code=65)


def test_records_that_share_a_line_are_told_apart(project, why, monkeypatch):
    monkeypatch.setattr("shardline.formats.cells.ROWS_PER_SCAN", 7)
    rows = make_rows(60)
    rows[20], rows[30] = {"text": ["no text"], "label": "bad"}, rows[9]
    project.write("a.json", json.dumps(rows)).build()
    assert sum(why("a.json:1")["counts"].values()) == 60
    assert why("a.json:1#21")["records"][0]["reason"] == "wrong_type"
    assert why("a.json:1#31")["records"][0]["beaten_by"]["item"] == 10
    assert [record["item"] for record in why("--text", rows[44]["text"])["records"]] == [45]
    assert why("a.json:1#61")["notes"] == ["Line 1 has no record number 61."]


@pytest.mark.parametrize("tokenizer", ["distilbert/distilbert-base-uncased", DECODER, "google-t5/t5-small"])
def test_words_are_found_with_and_without_the_raw_files(project, why, tokenizer):
    texts = [
        "Zoé's  kettle\nleaks, twice",
        "write to zoe@example.com",
        LONG + " rosebud",
        "Zoé's  kettle\nleaks, twice",
    ]
    project.write("a.jsonl", [{"text": text, "label": "bad"} for text in texts] + make_rows(30))
    project.set(clean={"redact": "email"}, tokenizer={"name": tokenizer}, output={"keep": None}).build()
    for words, line in (("ZOE@example.com", 2), ("rosebud", 3)):
        assert [(each["line"], each["only_raw"]) for each in why("--text", words)["records"]] == [(line, True)]
    for code in (0, 65):  # redacted rows cannot rule out what was in their records
        answer = why("--text", "zoé's kettle leaks,", code=code)
        assert (lines_of(answer), answer["counts"]["duplicate"], bool(answer["notes"])) == ([1, 4], 1, bool(code))
        assert lines_of(why("--text", "to [EMAIL]", code=code)) == [2]
        assert lines_of(why("--text", LONG, code=code)) == [3]
        for absent in (LONG[:50] + " and on to an other end", "kettleleaks", "[MASK]", "twice</s>", "label"):
            assert lines_of(why("--text", absent, code=code)) == []
        shutil.rmtree(project.raw, ignore_errors=True)


def test_records_are_found_however_they_are_spelt_and_whether_or_not_they_parse(project, why):
    odd = r"""{"text": "\u041c\u0438\u0440 AT\u0026T cafe\u0301", "label": "bad", "id": [7], "score": 1.0}
{"text": ["in a list"], "label": "bad", "id": 7}
"""
    project.write("a.jsonl", odd + as_jsonl(make_rows(60))).write("b.csv", "id,text,label\n17,a,bad\n7,with, comma,bad")
    project.set(clean={"redact": "email"}).build()
    assert lines_of(why("--where", "id=7")) == [1, 2, 3]
    assert lines_of(why("--where", "score=1.0")) == lines_of(why("--text", "мир at&t café")) == [1]
    assert lines_of(why("--text", "in a list")) == [2]
    assert "with, comma" not in why("--text", "with, comma", as_json=False)
    assert "is not UTF-8" in why("--text", "\udcff", code=65)


def test_a_chain_of_winners_ends_where_it_turns_back(project, why):
    project.write("a.jsonl", [{"text": "same", "label": label} for label in ("bad", "good")] + make_rows(30))
    project.set(clean={"on_conflict": "drop"}).build()
    assert why("a.jsonl:1", as_json=False).count("beaten by") == 2


def test_words_that_no_token_spells_cannot_be_ruled_out_without_the_raw_files(project, why):
    project.write(
        "a.jsonl", [{"text": "𓀀 here", "label": "bad"}, {"text": "𓀁 there", "label": "bad"}, *make_rows(30)]
    ).build()
    assert lines_of(why("--text", "𓀀")) == [1]
    shutil.rmtree(project.raw)
    assert "is known to match" in why("--text", "𓀀", code=65, as_json=False)


@pytest.mark.parametrize("pack", [False, True])
def test_words_are_found_across_the_rows_of_a_document(project, why, pack):
    rows = [*make_rows(30), {"text": LONG}]
    project.write("a.jsonl", rows).set(task={"kind": "text"}, output={"keep": None})
    project.set(tokenizer={"name": DECODER, "max_length": 8, "pack": pack}).build()
    shutil.rmtree(project.raw)
    assert lines_of(why("--text", LONG[20:-20])) == [31]


def test_a_value_is_found_in_any_column(project, why):
    write_chats(project, pack=True)
    chats = [json.loads(line) for line in Path(project.raw, "a.jsonl").read_text(encoding="utf-8").splitlines()]
    rows = [chat | {"customer": n % 8, "shop": {"id": f"s{n % 8}"}} for n, chat in enumerate([*chats, chats[0]])]
    project.write("a.jsonl", as_jsonl(rows)).set(output={"keep": ["shop.id"]}).build()
    for condition in ("customer=0", "shop.id=s0"):
        answer = why("--where", condition)
        assert (sorted(lines_of(answer)), set(answer["counts"]) - set(SPLITS)) == ([1, 9, 17], {"duplicate"})
    assert "3 records: " in why("--where", "customer=0", "--limit", "1", as_json=False)
    assert "has a column 'client'" in why("--where", "client=0", code=65)
    shutil.rmtree(project.raw)
    assert sorted(lines_of(why("--where", "shop.id=s0"))) == [1, 9, 17]
    assert not why("--where", "customer=0", code=65)["complete"]
