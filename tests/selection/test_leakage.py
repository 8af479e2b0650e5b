import json
import random
from collections import Counter

import pytest

from shardline.errors import InputError, SpecError
from tests.support.project import WORDS, make_rows

FAMILIES = [" ".join(random.Random(seed).choices(WORDS, k=60)) for seed in range(8)]


def variant(family, number):
    """Copies of one text that differ by case, spacing, punctuation or a word."""
    text = FAMILIES[family]
    return [text, text.upper(), text.replace(" ", "  "), f"{text}!", f"{text} also", f"so {text}"][number]


def test_splits_are_pinned_for_all_releases(project):
    project.write("a.csv", [{"text": f"Row  number {n} É", "label": "x"} for n in range(40)]).build()
    splits = project.splits()
    assert "".join(splits[f"Row  number {n} É"][1] for n in range(40)) == "rrrrrrrrrrarrrrrreaarrrrrarrrrrreerarrrr"


def test_case_and_spacing_do_not_decide_the_split(project):
    texts = [row["text"] + " Straße" * (700 * (number % 2)) for number, row in enumerate(make_rows(60))]
    copies = [text.upper().replace(" ", " \t\xa0") for text in texts]
    project.write("a.jsonl", [{"text": text, "label": "x"} for text in texts + copies])
    project.set(split={"near_copies": "keep"}).build()
    splits = project.splits()
    assert [splits[text] for text in texts] == [splits[text] for text in copies]
    assert len(set(splits.values())) == 3


def test_a_cleaning_rule_moves_no_row(project):
    rows = [{"text": f"<b>{row['text']}</b>", "label": "x", "id": n} for n, row in enumerate(make_rows(100))]
    project.write("a.csv", rows).set(output={"keep": ["id"]}).build()
    before = {row["id"]: row["split"] for row in project.rows()}
    project.set(clean={"html": True}).build()
    assert {row["id"]: row["split"] for row in project.rows()} == before


@pytest.mark.parametrize(
    ("on_conflict", "kept", "rejects"),
    [
        ("last", ["b"], [(1, "label_conflict"), (2, "label_conflict"), (4, "duplicate")]),
        ("first", ["a"], [(2, "duplicate"), (3, "label_conflict"), (4, "label_conflict")]),
        ("drop", [], [(line, "label_conflict") for line in (1, 2, 3, 4)]),
    ],
)
def test_repeats_with_different_labels(project, on_conflict, kept, rejects):
    project.write("a.jsonl", [{"text": "same", "label": label} for label in "aAbb"] + make_rows(20, labels="a"))
    project.set(clean={"on_conflict": on_conflict}).build()
    assert ([label for text, label in project.pairs() if text == "same"], project.rejects()) == (kept, rejects)


def test_near_dedupe_keeps_a_pair_with_different_labels(project):
    rows = [{"text": variant(0, number), "label": label} for number, label in [(0, "a"), (3, "a"), (4, "b")]]
    project.write("a.jsonl", rows).set(clean={"dedupe": "near"}, split={"ratios": {"train": 1}}).build()
    assert project.rejects() == [(2, "near_duplicate")]


def ready_made(project, **splits):
    for name, rows in splits.items():
        project.write(f"{name}.jsonl", rows)
    return project.set(source={"uri": None, "splits": {name: f"{project.raw}/{name}.jsonl" for name in splits}})


def test_given_evaluation_rows_stay_and_the_copy_in_train_goes(project):
    exact, near = ({"text": variant(family, 0), "label": "good"} for family in (0, 1))
    train = [exact | {"label": "bad"}, {"text": variant(1, 4), "label": "good"}, *make_rows(200)]
    summary = ready_made(project, train=train, test=[exact, exact, near]).set(clean={"dedupe": "near"}).build()
    assert (summary.splits, project.rejects()) == ({"train": 200, "test": 3}, [(1, "leak"), (2, "near_copy")])

    project.set(split={"ratios": {"train": 0.8, "validation": 0.2}, "resplit_after": summary.version})
    splits = project.build().splits
    assert (splits["train"] + splits["validation"], splits["test"]) == (200, 3)
    assert 20 < splits["validation"] < 60


def test_a_given_class_that_train_lacks_is_refused_by_name(project):
    with pytest.raises(InputError, match="no row in train: 'question'"):
        ready_made(project, train=make_rows(20), test=make_rows(5, 1, ["question"])).build()


@pytest.mark.parametrize("date_column", [None, "at"])
def test_splits_by_time(project, date_column):
    for day in (1, 2, 3, 4):
        rows = [row | {"at": f"2026-01-0{day}T09:00"} for row in make_rows(10, day)]
        project.write_day(
            day, [*rows, {"text": "every day" + " " * day + "again", "label": "bad", "at": rows[0]["at"]}]
        )
    project.set(split={"from_date": {"validation": "2026-01-03", "test": "2026-01-04"}, "date_column": date_column})
    summary = project.build()
    assert (summary.splits, summary.rows.set_aside) == ({"train": 22, "validation": 10, "test": 10}, {"leak": 2})


def test_stratified_shares_are_exact_even_after_near_copies_go(project):
    rows = make_rows(400, labels="aaaaaaabbc") + [
        {"text": variant(f, v), "label": "a"} for f in range(8) for v in range(6)
    ]
    summary = project.write("a.csv", [*rows, {"text": "alone", "label": "d"}]).set(split={"stratify": True}).build()
    assert summary.rows.set_aside["near_copy"]
    counts = Counter((row["label"], row["split"]) for row in project.rows())
    for label, size in Counter(row["label"] for row in project.rows()).items():
        for split, share in {"train": 0.8, "validation": 0.1, "test": 0.1}.items():
            assert abs(counts[label, split] - share * size) < 1
    assert counts["d", "train"] == 1
    with pytest.raises(SpecError, match="the stratified rows"):
        project.write("b.csv", make_rows(400, 1, labels="ab")).build()
    with pytest.raises(SpecError, match=r"stratify cannot go with \{date\}: exact shares"):
        project.daily().build()


@pytest.mark.parametrize("change", [{"seed": 1}, {"ratios": {"train": 0.5, "test": 0.5}}, {"group_by": "user"}])
def test_moving_rows_between_splits_needs_consent_each_time(project, change):
    first = project.write("a.csv", [row | {"user": n // 2} for n, row in enumerate(make_rows(50))]).build().version
    with pytest.raises(SpecError, match=f"split.{next(iter(change))}.*split.resplit_after to {first}"):
        project.set(split=change).build()
    assert project.set(split={"resplit_after": first}).build().version != first
    with pytest.raises(SpecError, match=r"split\.seed"):
        project.set(split={"seed": 2}).build()


def test_decontamination_sets_aside_training_rows_only(project):
    words = FAMILIES[0].split()
    (project.folder / "exam.jsonl").write_text(
        "".join(json.dumps({"q": q}) + "\n" for q in (FAMILIES[0], "Short one?"))
    )
    shares = [" ".join(["unrelated", *words[5 : 5 + count], "end"]).upper() for count in (14, 8)]
    train = [{"text": text, "label": "good"} for text in (*shares, "short one")] + make_rows(20, 99)
    ready_made(project, train=train, test=[{"text": FAMILIES[0], "label": "good"}])
    project.set(split={"decontaminate": {"uri": "exam.jsonl", "columns": "q"}}).build()
    assert project.rejects() == [(1, "contaminated"), (3, "contaminated")]


def test_a_correction_does_not_carry_a_text_to_another_split(project):
    rows = make_rows(20, labels="a")
    project.write_day(1, rows).write_day(2, [rows[0] | {"label": "b"}, *make_rows(5, 2, "a")])
    project.set(split={"from_date": {"test": "2026-01-02"}}).build()
    assert (project.splits()[rows[0]["text"]], project.rejects()) == ("train", [(1, "leak")])


def test_cleaning_does_not_hide_contamination(project):
    row = {"text": "Write to a@example.com about <b>this</b>", "label": "good"}
    (project.folder / "exam.jsonl").write_text(json.dumps(row))
    project.write("a.jsonl", [row, *make_rows(5)]).set(clean={"html": True, "redact": "email"})
    project.set(split={"ratios": {"train": 1}, "decontaminate": {"uri": "exam.jsonl"}}).build()
    assert project.rejects() == [(1, "contaminated")]


def test_a_consent_that_moves_no_row_is_used_up_too(project):
    first = project.write("a.csv", make_rows(50)).set(split={"stratify": True}).build().version
    assert project.set(split={"resplit_after": first}).build().version != first
    with pytest.raises(SpecError, match=r"split\.seed"):
        project.set(split={"seed": 7}).build()


@pytest.mark.parametrize("labels", [{"unlabelled": ["spam"]}, {"labels": ["a"]}])
def test_a_correction_to_no_class_takes_the_old_label_away(project, labels):
    rows = make_rows(100, labels="a")
    retracted, restored, early = ({"text": row["text"], "label": "spam"} for row in rows[:3])
    project.set(task=labels).write_day(1, [early, *rows]).build()
    project.write_day(2, [*make_rows(100, 2, "a"), retracted, restored, rows[1]]).build()
    assert [row["text"] in project.splits() for row in rows[:3]] == [False, True, True]
    assert project.version().manifest.rows.set_aside["label_conflict"] == 2


def test_a_correction_that_matches_only_once_redacted_stands_in_the_same_split(project):
    def rows(label, domain):
        return [{"text": f"{row['text']} me@{domain}.org", "label": label} for row in make_rows(60)]

    project.set(clean={"redact": ["email"]}).write_day(1, rows("a", "example")).build()
    before = project.splits()
    project.write_day(2, rows("b", "elsewhere")).build()
    assert (project.splits(), {label for _, label in project.pairs()}) == (before, {"b"})
