"""Several sources in one dataset."""

import json
from collections import Counter

import numpy as np
import pytest

import shardline
from shardline.catalog.comparing import compare
from shardline.catalog.verifying import problems_of
from shardline.cli import main
from shardline.commands.init import guess_spec
from shardline.errors import DatasetError, GateError, InputError, SpecError
from shardline.spec.loading import parse_spec, read_yaml
from tests.support.project import Project, make_rows
from tests.support.tiny_models import tiny_model

DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHARES = {"asked": 0.5, "talked": 0.3, "written": 0.2}


def chat(question, answer):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


def texts(count, seed):
    return [row["text"] for row in make_rows(count, seed)]


def mixed(project, **sources):
    del project.settings["source"], project.settings["task"]
    return project.set(sources={name: {"uri": f"{project.raw}/{name}"} | keys for name, keys in sources.items()})


@pytest.fixture(scope="module", params=[False, True], ids=["rows", "packed"])
def three(request, tmp_path_factory):
    """Few short instructions, many chats and long documents."""
    project, asked = Project(tmp_path_factory.mktemp("mix")), texts(300, 1)
    project.write(
        "asked/a.jsonl",
        [{"question": each, "input": "why?" * (n % 2), "answer": f"“{n}”\n"} for n, each in enumerate(asked)],
    )
    talks = [chat(asked[0], "“0”"), *(chat(f"{each.upper()}\nwhy?", "Other.") for each in asked[1:60:2])]
    project.write("talked/a.jsonl", talks + [chat(each, each[::-1]) for each in texts(900, 2)])
    for seed in (3, 4):
        project.write(
            f"written/{seed}/a.csv", [{"text": "\n".join(texts(1 + n % 9, 1000 * seed + n))} for n in range(150)]
        )
    tasks = {
        "asked": {"kind": "instruction", "instruction": "question", "output": "answer", "prompt": "chat"},
        "talked": {"kind": "chat"},
        "written": {"kind": "text"},
    }
    mixed(project, **{name: {"task": tasks[name], "share": share} for name, share in SHARES.items()})
    project.set(tokenizer={"name": DECODER, "max_length": 160, "pack": request.param}, output={"keep": None})
    project.summary = project.build()
    return project


def sources_by_row(project):
    parts = {name: shardline.load(project.out, split="train", source=name) for name in SHARES}
    return {tuple(ids): name for name, rows in parts.items() for ids in rows["input_ids"]}


def shares_of(rows, source_of):
    tokens = Counter()
    for ids in rows:
        tokens[source_of[tuple(ids)]] += len(ids)
    return {name: tokens[name] / tokens.total() for name in SHARES}


def rows_of(batch, source_of):
    """The stored rows of a batch, which is one flat row if they are packed."""
    if "attention_mask" in batch:
        return [ids[mask == 1].tolist() for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)]
    flat, rows = batch["input_ids"][0].tolist(), []
    while flat:
        rows.append(next(flat[:size] for size in range(160, 0, -1) if tuple(flat[:size]) in source_of))
        flat = flat[len(rows[-1]) :]
    return rows


def test_one_question_is_one_prompt_whatever_its_form(three):
    version, splits = three.version(), {}
    for split in version.manifest.splits:
        for origin in version.origins(split).to_pylist():
            places = zip(origin["file"], origin["line"], strict=True) if version.manifest.packed else [origin.values()]
            splits |= {(file.split("/")[-2], line): split for file, line in places}
    assert [splits["talked", n] for n in range(2, 32)] == [splits["asked", n] for n in range(2, 62, 2)]
    (repeat,) = [each for each in version.rejects().to_pylist() if each["reason"] == "duplicate"]
    assert (repeat["file"].split("/")[-2], repeat["beaten_by"]["file"].split("/")[-2]) == ("talked", "asked")
    assert not list(problems_of(version))


def test_shares_hold_as_train_is_loaded(three):
    source_of = sources_by_row(three)
    train = shardline.load(three.out)["train"]
    assert shares_of(train["input_ids"], source_of) == pytest.approx(SHARES, abs=0.01)
    streamed = [row["input_ids"] for row in shardline.load(three.out, split="train", streaming=True)]
    assert streamed == list(train["input_ids"])
    other = shardline.load(three.out, split="train", mix={"asked": 1, "written": 3})["input_ids"]
    assert shares_of(other, source_of) == pytest.approx({"asked": 0.25, "talked": 0, "written": 0.75}, abs=0.01)

    stored, by_source = shardline.load(three.out, resample=False), [shardline.load(three.out, source=n) for n in SHARES]
    assert len(stored["train"]) == sum(len(each["train"]) for each in by_source)
    assert len(shardline.load(three.out, split="test")) == sum(len(each["test"]) for each in by_source)
    document = by_source[2]["train"][0]
    assert [label for label in document["labels"] if label != -100][-5:] == document["input_ids"][-5:]
    with pytest.raises(DatasetError, match=r"no source 'asks'. It has asked, talked, written"):
        shardline.load(three.out, mix={"asks": 1})
    for mix in ({"asked": "0.5"}, {"asked": None}, {"asked": -1}, ["asked"]):
        with pytest.raises(DatasetError, match=r"Give a number|shares by name"):
            shardline.load(three.out, mix=mix)


@pytest.mark.parametrize("batching", [{"batch_size": 2}, {"batch_size": 2, "by_length": True}, {"batch_tokens": 320}])
def test_shares_hold_in_any_100_batches(three, batching, monkeypatch):
    monkeypatch.setattr("shardline.training.partitioning._WINDOW_TOKENS", 20_000)
    source_of, loader = sources_by_row(three), shardline.Loader(three.out, numpy=True, window_shards=2, **batching)
    count, batches = len(loader), [rows_of(batch, source_of) for batch in loader]
    assert len(batches) == count > 200
    assert shares_of((row for rows in batches for row in rows), source_of) == pytest.approx(SHARES, abs=0.01)
    for start in range(0, len(batches) - 99, 7):
        stretch = (row for rows in batches[start : start + 100] for row in rows)
        assert shares_of(stretch, source_of) == pytest.approx(SHARES, abs=0.05)


def test_the_loader_resumes_a_mix_on_another_world_size(three):
    def loader(rank=0, world_size=1, **others):
        return shardline.Loader(three.out, batch_size=4, numpy=True, rank=rank, world_size=world_size, **others)

    source_of, first = sources_by_row(three), loader()
    whole = [rows_of(batch, source_of) for batch in loader()]
    for _ in zip(range(30), first, strict=False):
        pass
    ranks = [loader(rank, 2) for rank in range(2)]
    for each in ranks:
        each.load_state_dict(first.state_dict())
    assert [rows_of(a, source_of) + rows_of(b, source_of) for a, b in zip(*ranks, strict=True)] == whole[30:]
    with pytest.raises(DatasetError, match="another mix, or another split, seed or batching"):
        loader(mix={"asked": 1}).load_state_dict(first.state_dict())


def test_every_interface_names_the_sources(three, capsys):
    assert three.summary.sources["asked"].repeats > 1 > three.summary.sources["talked"].repeats
    folder = three.folder / "out/versions" / three.summary.version
    assert main(["show", three.out]) == 0
    for text in (capsys.readouterr().out, (folder / "README.md").read_text(), (folder / "report.html").read_text()):
        assert three.summary.sources["asked"].effect in text
        assert three.summary.sources["talked"].effect in text
    assert main(["preview", str(three.spec_path()), "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["sources"]) == list(SHARES)
    assert main(["why", three.out, "--text", texts(1, 1)[0], "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["records"]) == 2


def test_init_finds_the_sources(three):
    draft = read_yaml(guess_spec(three.raw, "draft", three.folder))
    assert list(draft["sources"]) == list(SHARES)
    assert [part.task.kind for part in parse_spec(draft, three.folder).parts.values()] == [
        "instruction",
        "chat",
        "text",
    ]


def test_a_mix_feeds_sft_trainer(three, tmp_path):
    from trl import SFTConfig, SFTTrainer

    args = SFTConfig(
        tmp_path, max_steps=1, per_device_train_batch_size=1, use_cpu=True, bf16=False, report_to=[], save_strategy="no"
    )
    trainer = SFTTrainer(tiny_model("llama"), **shardline.for_trainer(three.out, args))
    assert trainer.train().training_loss == pytest.approx(
        np.log(three.version().manifest.tokenizer.vocabulary_size), rel=0.05
    )


def test_nights_and_gates_go_by_each_source(project):
    def night(day, mails=100):
        project.write(
            f"tickets/2026-01-{day:02}.jsonl", [row | {"id": n} for n, row in enumerate(make_rows(1100, day, "aab"))]
        )
        rows = make_rows(mails, 100 + day, "c")
        return project.write(
            f"mails/2026-01-{day:02}.csv",
            [{"id": n, "body": r["text"], "topic": r["label"]} for n, r in enumerate(rows)],
        )

    mixed(
        project,
        tickets={"uri": f"{project.raw}/tickets/{{date}}.jsonl", "task": {}, "key": "id", "share": 0.5},
        mails={"uri": f"{project.raw}/mails/{{date}}.csv", "task": {"text": "body", "label": "topic"}},
    )
    for day in (1, 2, 3):
        night(day)
    summary = project.build()
    assert (summary.rows.kept, summary.rows.set_aside) == (1400, {"superseded": 2200})
    weights, labels = project.version().class_weights(), Counter(shardline.load(project.out, split="train")["labels"])
    assert [weights[n] * labels[n] / labels.total() for n in range(3)] == pytest.approx([1 / 3] * 3, abs=0.01)

    project.settings["sources"]["tickets"]["share"] = 0.9
    assert project.build().units.built == 0
    project.write("mails/2026-01-03.csv", [{"body": r["text"], "topic": "c"} for r in make_rows(101, 103)])
    assert project.build().units.built == 1
    with pytest.raises(GateError, match=r"min_volume .*: mails: 5 records, against 100"):
        night(4, mails=5).build()


def test_sources_that_overlap_go_silent_start_late_or_are_renamed(project):
    old = {"uri": f"{project.raw}/old/{{date}}.jsonl", "task": {}, "key": "text", "window_days": 2}
    first = mixed(project, old=old).write("old/2026-01-02.jsonl", make_rows(120)).build()
    project.write("all/a.jsonl", make_rows(130)).write("late/2026-01-03.jsonl", make_rows(9, seed=1))
    late = {"uri": f"{project.raw}/late/{{date}}.jsonl", "task": {}}
    project.set(sources={"all": {"uri": f"{project.raw}/all", "task": {}}, "late": late})
    summary = project.build(2)
    assert (summary.rows.kept, summary.sources["old"].size, summary.sources["late"].size) == (130, 0, 0)
    with pytest.raises(InputError, match="The source old has no files for a build of 2026-01-04"):
        project.build(4)
    changes = compare(project.version(first.version).manifest, project.version().manifest).settings
    assert changes == {"sources.all": (None, [f"{project.raw}/all"]), "sources.late": (None, [late["uri"]])}
    with pytest.raises(SpecError, match="the name of the source old"):
        project.set(sources={"old": None, "new": old}).build(2)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"task": {"kind": "chat"}}, "sources.one and sources.other give a model different columns"),
        ({"task": {}, "share": 0.2}, "add up to 0.7"),
        ({"task": {"labels": ["a"]}}, "the same task.labels"),
        ({"task": {}, "snapshots": True}, "sources.other: snapshots needs"),
    ],
)
def test_sources_that_cannot_be_mixed(project, other, message):
    with pytest.raises(SpecError, match=message):
        mixed(project, one={"task": {}, "share": 0.5}, other=other).build()
