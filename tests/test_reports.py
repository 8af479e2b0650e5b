import csv
import json
import re
from io import StringIO
from pathlib import Path

import mlcroissant
import pytest
from huggingface_hub import DatasetCard

from shardline.cli import main
from shardline.report.samples import examples_of
from shardline.report.spreadsheet import rejects_csv
from shardline.spec import load_spec
from shardline.spec.shard_schema import ShardSchema, input_ids
from tests.support.project import ROOT, as_jsonl, auto_tokenizer, make_rows

MARKUP = "<script>x()</script><img src=x>[a](b)|"


def stored(project, name):
    return Path(project.out, "versions", project.version().id, name)


def test_the_card_the_report_and_the_metadata(project):
    project.set(card={"license": "cc-by-4.0", "description": MARKUP})
    for day in (1, 2):
        project.write_day(day, [*make_rows(40, day, [MARKUP, "not XML \uffff"]), {"text": MARKUP}], "<b>.jsonl").build()
    card, report = DatasetCard.load(stored(project, "README.md")), stored(project, "report.html").read_text()
    assert (card.data.license, card.data.task_categories) == ("cc-by-4.0", ["text-classification"])
    assert not any(mark in card.text for mark in ("<script", "<img", "[a](b)"))
    assert not any(mark in report for mark in ("<script", "<img", "<b>.jsonl"))
    for expected in (
        "&lt;script&gt;",
        "Since 2026-01-01",
        "Rows a day",
        "Drift",
        "line 41",
        "[CLS]",
        project.version().id,
    ):
        assert expected in report
    metadata = mlcroissant.Dataset(stored(project, "croissant.json")).metadata
    assert [field.id for field in metadata.record_sets[0].fields] == ["train/input_ids", "train/labels", "train/text"]


@pytest.mark.parametrize(
    ("source", "task"),
    [
        ("tickets", {"kind": "classification", "text": ["text"], "label": "label"}),
        ("assistant/instructions.jsonl", {"kind": "instruction", "output": "output"}),
        ("assistant/chats.jsonl", {"kind": "chat"}),
        ("handbook", {"kind": "text"}),
    ],
)
def test_init_then_preview_then_build(source, task, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    init = ["init", str(ROOT / "include/sample" / source), "-o", "first.yaml"]
    assert (main(init), main(init)) == (0, 65)
    spec = load_spec("first.yaml")
    assert (spec.task.model_dump(include=set(task)), spec.source.dated) == (task, source == "tickets")
    assert "# guess" in capsys.readouterr().out
    assert main(["preview", "first.yaml"]) == 0
    assert "would cover 99%" in capsys.readouterr().out
    assert not (tmp_path / "output").exists()
    assert main(["build", "first.yaml"]) == 0


def test_preview_gives_the_length_that_would_fit(project, capsys):
    project.write("a.jsonl", [{"text": "word " * count, "label": "x"} for count in range(101)])
    assert main(["preview", str(project.spec_path()), "--json"]) == 0
    seen = json.loads(capsys.readouterr().out)
    assert (seen["length_for_99_percent"], seen["share_over"], len(seen["rejects"])) == (102, 0.7, 1)
    assert seen["batch"]["attention_mask"][0] == [1, 1, 1, 0, 0]


@pytest.mark.parametrize("header", ["", "text\n"])
def test_init_does_not_take_a_record_for_the_header(project, header, capsys):
    project.write("a.csv", header + "".join(f"{row['text']},{row['label']}\n" for row in make_rows(60)))
    assert main(["init", project.raw, "-o", str(project.folder / "first.yaml")]) == 65
    assert "a.csv seems to have no header" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["お問い合わせありがとう", "Здравствуйте, ваш заказ", "आपका ऑर्डर भेज दिया", "ok 🙂🙂"])
def test_tokens_that_share_a_character_are_shown_together(text):
    tokenizer = auto_tokenizer("openai-community/gpt2").backend_tokenizer
    schema = ShardSchema(columns=[input_ids(pad_id=0)], hub_task="text-generation")
    (example,) = examples_of([{"input_ids": (ids := tokenizer.encode(text).ids)}], schema, tokenizer, [])
    assert ("".join(token.text for token in example.tokens), len(example.tokens)) == (text, len(ids))


def test_no_cell_of_the_rejects_is_a_formula(project):
    records = ["=1+1", " +1", "-1", "@SUM(1)", "a;=1", 'a;"=1', "a\t=1", "＝1", "plain - text"]
    project.write("a.jsonl", as_jsonl(make_rows(300)) + "\n".join(records).replace("-1", "-1x")).build()
    version = project.version()
    listed = b"".join(rejects_csv(version.store, version.manifest.rejects)).decode()
    shown = [row["record"] for row in csv.DictReader(StringIO(listed))]
    assert [each.count("'") for each in shown] == [1] * 8 + [0]
    assert [cell for cell in re.split("[,;\t\n]", listed) if cell.strip('" ').startswith(tuple("=+-@"))] == []
