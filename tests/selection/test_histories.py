"""No row changes split without consent, whatever happens to the source between builds."""

import random
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from shardline.catalog.garbage import collect_garbage
from shardline.catalog.history import roll_back
from shardline.errors import DatasetError, SpecError
from shardline.kinds.classification import ClassificationKind
from shardline.spec.airflow import Retention
from shardline.stages import select as select_stage
from shardline.storage import open_store
from shardline.storage.arrow_files import decode_table
from tests.support.gates import NO_GATES
from tests.support.project import WORDS, make_rows, slow

EVEN = {"train": 0.4, "validation": 0.3, "test": 0.3}
DAYS = range(1, 7)


def member(family, number=0, **more):
    """Texts of one family differ by case, spacing, markup, an address or a word."""
    text = " ".join(random.Random(family).choices(WORDS, k=120))
    forms = [text, text.upper(), text.replace(" ", "  "), f"<b>{text}</b>", f"{text} also", f"so {text}"]
    return {"text": [*forms, f"{text} a@x.org", f"{text} b@x.org"][number], "label": "a", "family": family} | more


def ungated(project):
    project.settings["gates"] = NO_GATES
    return project.set(output={"keep": ["text", "family"]})


def stored_rows(version, split):
    return [row for shard in version.shards(split) for row in decode_table(version.read(shard)).to_pylist()]


def split_of_families(project):
    found = defaultdict(set)
    for row in project.rows():
        found[row["family"]].add(row["split"])
    return found


def forget_all_that_may_be_forgotten(project):
    collect_garbage(open_store(project.out), Retention(keep=1, keep_days=0))
    shutil.rmtree(Path(project.out, "cache"))


@pytest.mark.parametrize("seed", [*range(3), *slow(*range(3, 12))])
def test_promises_hold_across_all_versions_of_a_random_history(project, seed):
    rng = random.Random(seed)
    placing = [{"ratios": EVEN}, {"ratios": EVEN, "group_by": "user"}, {"from_date": {"test": "2026-01-06"}}][seed % 3]
    ungated(project).set(split=placing, source={"window_days": [None, 3][seed % 2]}, task={"unlabelled": "none"})
    project.set(output={"keep": ["text", "family", "user"]})
    files, split_of, labels = {}, {}, []

    def write(day, name, rows):
        files[day, name] = rows
        project.write_day(day, rows, name)

    for day in DAYS:
        write(day, "a.csv", [row | {"user": row["text"], "family": row["text"]} for row in make_rows(12, day)])
    for _ in range(9):
        late = [key for key in files if key[1] != "a.csv"]
        if late and rng.random() < 0.3:
            del files[removed := rng.choice(late)]
            project.delete("dt=2026-01-0{}/{}".format(*removed))
        arrivals = [
            member(rng.randrange(12), rng.randrange(8), label=rng.choice([*"abcd", "none"]), user=rng.randrange(9))
            for _ in range(rng.randint(1, 15))
        ]
        write(rng.choice(DAYS), rng.choice(["b.jsonl", "c.jsonl"]), arrivals)
        if rng.random() < 0.3:
            rules = {"html": rng.random() < 0.5, "redact": rng.choice([[], ["email"]])}
            project.set(clean=rules | {"dedupe": rng.choice(["exact", "near", "none"])})
        day = rng.choice(DAYS)
        version = project.version(project.build(day).version)

        covered = [rows for (on, _), rows in files.items() if day - (3 if seed % 2 else 9) < on <= day]
        rows = [row | {"split": name} for name in version.manifest.splits for row in stored_rows(version, name)]
        assert len(rows) + len(version.rejects()) == sum(map(len, covered))
        for row in rows:
            for key in ("family", "user")[: 1 + ("group_by" in placing)]:
                assert split_of.setdefault((key, row[key]), row["split"]) == row["split"]
        assert version.labels[: len(labels)] == labels
        labels = version.labels
        if rng.random() < 0.4:
            forget_all_that_may_be_forgotten(project)
            again = project.version(project.build(day).version)
            assert again.manifest.shards == version.manifest.shards


def test_a_corrected_label_does_not_let_a_near_copy_in(project):
    ungated(project).write_day(1, [member(family) for family in range(200)]).build()
    before = split_of_families(project)
    project.write_day(2, [member(family, 4) for family in range(200)]).build()
    project.write_day(3, [member(family, label="b") for family in range(200)]).build()
    assert split_of_families(project) == before
    assert sum(label == "b" for _, label in project.pairs()) == 200


@pytest.fixture
def golden(project):
    """A given test file, whose rows are in the daily files too."""
    rows = [member(family) for family in range(40)]
    ungated(project).write("dt=2026-01-01/a.jsonl", rows[:30]).write("golden.jsonl", rows[20:])
    splits = {"train": project.raw + "/dt={date}/", "test": project.raw + "/golden.jsonl"}
    return project.set(source={"uri": None, "splits": splits}).build().version


@pytest.mark.parametrize(
    "reissued", [[member(39)], [member(0), member(39)], [member(0, 4), *map(member, range(20, 40))]]
)
def test_a_given_file_moves_no_row_without_consent(project, golden, reissued):
    forget_all_that_may_be_forgotten(project)
    with pytest.raises(
        SpecError, match=rf"source.splits, which put \d+ rows? .*jsonl, line \d.*resplit_after to {golden}"
    ):
        project.write("golden.jsonl", reissued).build()
    assert project.set(split={"resplit_after": golden}).build().splits["test"] == len(reissued)
    assert project.build().unchanged


def test_a_rollback_does_not_renew_a_consent(project, golden):
    second = project.write("golden.jsonl", [member(39)]).set(split={"resplit_after": golden}).build().version
    roll_back(open_store(project.out), golden)
    with pytest.raises(SpecError, match=f"resplit_after to {second}"):
        project.write("golden.jsonl", [member(0)]).build()


def test_a_given_file_may_change_where_no_row_moves(project, golden):
    project.write("golden.jsonl", [member(family) for family in (*range(20, 35), 99)])
    assert project.build().splits == {"train": 20, "test": 16}
    project.write("dt=2026-01-02/a.jsonl", [member(39), member(38, 4), member(50)])
    assert project.build().rows.set_aside == {"leak": 11, "near_copy": 1}


def test_a_lost_ledger_is_made_again_from_the_latest_version(project, golden):
    Path(project.out, "claims/first.json").unlink()
    with pytest.raises(SpecError, match="resplit_after"):
        project.write("golden.jsonl", [member(39)]).build()


def test_lost_claims_stop_the_build_and_the_advice_works(project):
    ungated(project).set(source={"window_days": 1}).write_day(1, [member(n) for n in range(20)]).build()
    first_day = set(Path(project.out, "claims").iterdir()) - {Path(project.out, "claims/first.json")}
    project.write_day(2, [member(n) for n in range(20, 40)]).build()
    for path in first_day:
        path.write_bytes(b"")
    with pytest.raises(DatasetError, match=r"lost or damaged.*delete .*claims/first\.json"):
        project.write_day(3, [member(n, 4) for n in range(20, 60)]).build()
    before = split_of_families(project)
    Path(project.out, "claims/first.json").unlink()
    project.build()
    assert all(splits == before.get(family, splits) for family, splits in split_of_families(project).items())


def test_of_two_backfills_at_once_the_second_answers_to_the_claims_of_the_first(project, monkeypatch):
    ungated(project).set(source={"window_days": 1}, split={"ratios": EVEN})
    project.write_day(1, [member(n) for n in range(50)]).write_day(2, [member(n, 4) for n in range(50)])
    replace, rivals = select_stage.replace_ledger, []

    def after_a_rival(*arguments):
        monkeypatch.undo()
        project.build(1)
        rivals.append(split_of_families(project))
        return replace(*arguments)

    monkeypatch.setattr(select_stage, "replace_ledger", after_a_rival)
    assert project.build(2).rows.set_aside["near_copy"] > 20
    assert split_of_families(project).items() <= rivals[0].items()


def test_changed_rules_leave_no_second_copy_of_the_claims(project):
    def stored():
        collect_garbage(open_store(project.out), Retention(keep=1, keep_days=0))
        return sum(path.stat().st_size for path in Path(project.out, "claims").iterdir())

    ungated(project).write(
        "a.jsonl", [member(n, label="a") for n in range(300)] + [{"text": "x", "label": "a"}]
    ).build()
    before = stored()
    project.set(clean={"min_chars": 2}).build()
    assert stored() < 1.1 * before


def test_a_record_keeps_its_split_when_another_text_is_read_from_it(project, monkeypatch):
    def splits():
        return {row["family"]: row["split"] for row in project.rows()}

    ungated(project).write("a.jsonl", [member(family) for family in range(60)]).build()
    before, parse = splits(), ClassificationKind.parse

    def as_a_later_release_might(kind, sieve):
        parse(kind, sieve)
        sieve.frame["text"] = sieve.frame["text"].str[::-1]

    monkeypatch.setattr(ClassificationKind, "parse", as_a_later_release_might)
    monkeypatch.setattr("shardline.artifacts.keys.CLEAN_VERSION", 99)
    assert not project.build().unchanged
    assert splits() == before
