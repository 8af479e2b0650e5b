"""Sources of a mix that differ in weight, columns, days or fitness."""

from collections import defaultdict
from datetime import date

import numpy as np
import pytest

from shardline.catalog.erasure import holding_erased
from shardline.cli import main
from shardline.errors import GateError, InputError
from shardline.runners.waiting import awaited
from shardline.spec import load_spec
from shardline.storage import open_store
from shardline.training import mixing
from shardline.training.partitioning import Batching
from tests.cleaning.test_quality import ENGLISH
from tests.feeds.test_mixes import DECODER, chat, mixed, texts
from tests.support.project import make_rows


def places(project):
    """The split of each source's rows, by line."""
    version, found = project.version(), defaultdict(dict)
    for split in version.manifest.splits:
        for origin in version.origins(split).to_pylist():
            found[origin["file"].split("/")[-2]][origin["line"]] = split
    return found


def greeted(question, **columns):
    return {"messages": [*chat("Hi", "Hello.")["messages"], *chat(question, "Yes.")["messages"]], **columns}


def of_customers(count, seed, column="customer"):
    return [row | {column: f"c{n % 40}"} for n, row in enumerate(make_rows(count, seed))]


@pytest.mark.parametrize("share", [0.2, 0.5])
@pytest.mark.parametrize(("rows", "tokens"), [(8, 0), (16, 0), (64, 0), (0, 4096)])
def test_shares_hold_where_a_sorted_batch_of_documents_outweighs_dozens_of_chats(share, rows, tokens):
    rng, batching, steps = np.random.default_rng(0), Batching(0, True, False, True, 8, rows, tokens), []
    for documents in (200, 170, 230):  # three windows
        chats = rng.integers(20, 81, round(documents * 2048 * (1 - share) / share / 50))
        sizes, sources = np.append([2048] * documents, chats), np.repeat([0, 1], [documents, len(chats)])
        blend = mixing.Blend(sources, sizes, mixing.interleaved(sources, sizes, rng.permutation(len(sizes))))
        batches = mixing.batches_of(blend, sizes[None], batching, 1)
        assert np.array_equal(np.sort(np.concat(batches)), np.arange(len(sizes)))
        steps += [np.bincount(sources[batch], sizes[batch], 2) for batch in batches]
    stretches = np.lib.stride_tricks.sliding_window_view(steps, 100, axis=0).sum(2)
    assert np.abs(stretches[:, 0] / stretches.sum(1) - share).max() <= 0.05


def test_the_summary_counts_rows_lost_to_a_source_that_is_not_trained_on(project):
    project.write("idle/a.jsonl", make_rows(30) + make_rows(2)).write("used/a.jsonl", make_rows(7) + make_rows(60, 1))
    mixed(project, idle={"task": {}, "share": 0}, used={"task": {}})
    assert "of idle, whose share is 0, and so not trained on: 7 rows of" in " ".join(project.build().notices)
    project.settings["sources"]["idle"]["share"] = 0.5
    summary = project.build()
    assert (summary.units.built, summary.notices) == (0, [])


def test_an_instruction_that_is_only_a_greeting_is_not_evaluated(project):
    project.write("talked/a.jsonl", list(map(greeted, texts(100, 1))))
    project.write("asked/a.jsonl", [{"instruction": each, "output": "Hello!"} for each in ["Hi", *texts(60, 2)]])
    mixed(project, talked={"task": {"kind": "chat"}}, asked={"task": {"kind": "instruction", "prompt": "chat"}})
    project.set(tokenizer={"name": DECODER, "max_length": 160}, output={"keep": None})
    project.set(split={"ratios": {"train": 0.2, "test": 0.8}}).build()
    found = places(project)
    assert (found["asked"][1], set(found["talked"].values())) == ("train", {"train", "test"})


def test_a_source_that_has_not_started_is_not_awaited(project):
    mixed(project, **{name: {"uri": f"{project.raw}/{name}/{{date}}.jsonl", "task": {}} for name in ("old", "new")})
    project.write("old/2026-01-02.jsonl", make_rows(1)).write("new/2026-01-04.jsonl", make_rows(1))
    spec = load_spec(project.spec_path())
    waits = [[place.split("/")[-2] for place in awaited(spec, date(2026, 1, day))] for day in (1, 2, 3, 4, 5)]
    assert waits == [["old", "new"], [], ["old"], ["old"], ["old", "new"]]


def test_groups_apply_to_the_sources_that_have_them(project, capsys):
    project.write("own/a.jsonl", [greeted(each, customer=f"c{n % 40}") for n, each in enumerate(texts(200, 1))])
    project.write("public/a.jsonl", list(map(greeted, texts(100, 2))))
    mixed(project, own={"task": {"kind": "chat"}}, public={"task": {"kind": "chat"}})
    project.set(tokenizer={"name": DECODER, "max_length": 160}, output={"keep": None})
    with pytest.raises(InputError, match="'client', but no source has that column"):
        project.set(split={"group_by": "client"}).build()
    summary, found = project.set(split={"group_by": "customer"}).build(), places(project)
    assert (summary.rows.kept, len({(line % 40, split) for line, split in found["own"].items()})) == (300, 40)
    assert len(set(found["own"].values())) == len(set(found["public"].values())) == 3
    assert "the source public has no column 'customer', so its rows are placed by" in summary.notices[0]
    assert main(["preview", str(project.spec_path())]) == 0
    capsys.readouterr()
    assert main(["why", project.out, "--where", "customer=c1"]) == 0
    assert "public" not in "".join(capsys.readouterr())
    with pytest.raises(InputError, match=r"own/a\.jsonl: no column 'customer', which split\.group_by needs"):
        project.write("own/a.jsonl", list(map(greeted, texts(200, 1)))).build()


def test_erasure_says_which_source_it_cannot_search_and_stops_if_one_loses_the_column(project):
    project.write("own/a.jsonl", of_customers(80, 1)).write("other/a.jsonl", of_customers(40, 2, "client"))
    mixed(project, own={"task": {}}, other={"task": {}}).write("erased.txt", "c1\n")
    first = project.set(clean={"erase": {"column": "customer", "uri": f"{project.raw}/erased.txt"}}).build()
    assert first.rows.set_aside == {"erased": 2}
    assert "the source other has no column 'customer', so nothing is erased from it" in first.notices[0]

    project.settings["sources"]["other"]["aliases"] = {"customer": ["client"]}
    second = project.build()
    assert (second.rows.set_aside, second.notices) == ({"erased": 3}, [])
    versions = [project.version(each.version).manifest for each in (first, second)]
    assert holding_erased(open_store(project.out), versions[1], versions) == {first.version}

    with pytest.raises(InputError, match=r"b\.jsonl.* no column 'customer'"):
        project.write("own/b.jsonl", of_customers(9, 3, "renamed")).build()
    project.delete("own/a.jsonl")
    with pytest.raises(InputError, match=r"own/b\.jsonl: no column 'customer', which clean\.erase needs"):
        project.build()


def test_a_source_that_the_quality_rules_do_not_suit_stops_the_build(project):
    prose = [{"text": f"{n} {ENGLISH}"} for n in range(42)]
    project.write("web/a.jsonl", prose[2:] + make_rows(30)).write("sums/a.jsonl", prose[:2] + make_rows(1200, 1))
    mixed(project, web={"task": {"kind": "text"}}, sums={"task": {"kind": "text"}})
    project.set(clean={"quality": "gopher"}, split={"ratios": {"train": 1}}, output={"keep": None})
    with pytest.raises(GateError, match=r"1 check failed.\n.*sums: clean.quality leaves 2 of 1,202 rows \(0.2%\)"):
        project.build()
    assert project.set(gates={"max_set_aside": 1}).build().notices[0].startswith("sums: clean.quality leaves 2 of")
