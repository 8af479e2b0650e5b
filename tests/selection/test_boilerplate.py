"""Likeness and splits go by what tells examples apart."""

import random
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow as pa
import pytest

from shardline.catalog.claims import read_ledger
from shardline.fingerprints.hashing import buffers_of
from shardline.fingerprints.shingles import pairs_of, signatures_from, signatures_of
from shardline.storage import open_store
from tests.support.gates import NO_GATES

SMOLLM2 = {"name": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_length": 2048}


def words(seed, count):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(5000)}" for _ in range(count))


BEFORE, BETWEEN, AFTER = words("before", 150), words("between", 80), words("after", 80)
TEMPLATES = {
    "preamble": lambda own: f"{BEFORE} Question: {own}?",
    "closing": lambda own: f"{own}. {BEFORE} {AFTER}",
    "two slots": lambda own: f"{BEFORE} {own[:20]} {BETWEEN} {own[20:]} {AFTER}",
}


def chat(*said, system=None, **more):
    turns = [{"role": "system", "content": system}] if system else []
    for text in said:
        turns += [{"role": "user", "content": text}, {"role": "assistant", "content": "Go on."}]
    return {"messages": turns} | more


def splits_by_id(project):
    found = defaultdict(set)
    for row in project.rows():
        found[row["id"]].add(row["split"])
    return found


def assert_divided_by_ratios(splits):
    assert all(len(each) == 1 for each in splits.values())
    counts = Counter(split for (split,) in splits.values())
    assert 0.7 < counts["train"] / len(splits) < 0.9
    assert min(counts["validation"], counts["test"]) > 0.03 * len(splits)


@pytest.fixture
def project(project):
    return project.set(output={"keep": ["id"]})


@pytest.fixture
def chats(project):
    return project.set(task={"kind": "chat"}, tokenizer=SMOLLM2)


def test_listed_pairs_give_the_same_signatures():
    columns = [buffers_of(pa.array(texts)) for texts in ([BEFORE, "", "?!", "東京は晴れ"], ["a", AFTER, "", "b c"])]
    assert (signatures_from(pairs_of(columns), 4) == signatures_of(columns)).all()


@pytest.mark.parametrize("fill", TEMPLATES.values(), ids=TEMPLATES)
def test_rows_in_a_template_stay_and_near_copies_in_it_keep_together(project, fill):
    rows = [{"text": fill(words(n, 8)), "label": "a", "id": n} for n in range(200)]
    long = [(n, words(n, 20 + n % 200)) for n in range(200, 400, 4)]
    copies = [
        {"text": fill(own + end), "label": "a", "id": n} for n, own in long for end in (" x" * 9, " x" * 9 + " y")
    ]
    summary = project.write("a.jsonl", rows + copies).build()
    splits = splits_by_id(project)
    assert len(splits) == 250
    assert 0 < summary.rows.set_aside["near_copy"] < 30
    assert_divided_by_ratios(splits)


def test_a_template_costs_a_stratified_dataset_no_rows(project):
    project.write("a.jsonl", [{"text": f"{BEFORE} {words(n, 8)}", "label": n % 2, "id": n} for n in range(200)])
    assert project.set(split={"stratify": True}).build().splits == {"train": 160, "validation": 20, "test": 20}


def test_one_word_tells_rows_apart_only_if_their_answers_differ(project):
    project.settings["gates"] = NO_GATES
    rows = [{"instruction": f"{BEFORE} w{n}", "output": f"It is {n}.", "id": n} for n in range(100)]
    rows += [{"instruction": f"{AFTER} w{n}", "output": "Done.", "id": "merged"} for n in range(100)]
    project.write("a.jsonl", rows).set(task={"kind": "instruction"}, tokenizer=SMOLLM2).build()
    splits = splits_by_id(project)
    assert len(splits) == 101
    assert_divided_by_ratios(splits)


def test_a_short_payload_tells_rows_apart_if_their_labels_differ(project):
    rows = [{"text": f"{BEFORE} Is {n} even?", "label": n % 2, "id": n} for n in range(300)]
    reposts = [{"text": f"{AFTER} posted by {words(n, 3)}", "label": 0, "id": "repost"} for n in range(20)]
    project.write("a.jsonl", rows + reposts).build()
    assert len(splits_by_id(project)) == 301
    assert_divided_by_ratios(splits_by_id(project))


def test_a_question_stays_in_one_split_under_two_wordings_of_a_template(project):
    wordings = [BEFORE, BEFORE.replace(BEFORE.split()[70], "reworded")]
    rows = [{"text": f"{each} {words(n, 6)}", "label": "a", "id": n} for each in wordings for n in range(200)]
    project.settings["gates"] = NO_GATES
    project.write("a.jsonl", rows).build()
    assert_divided_by_ratios(splits_by_id(project))


def test_rows_that_have_left_are_signed_again_when_their_template_is_found(project):
    def asked(passage, question, end=""):
        own = f"{passage} {question}"
        return {"text": f"{words(passage, 200)} {words(own, 12)}{end}", "label": "a", "id": own}

    project.settings["gates"] = NO_GATES
    project.write("a.jsonl", [asked(passage, 0) for passage in range(20)]).build()
    before = splits_by_id(project)
    project.write("a.jsonl", [asked(passage, n, " please") for passage in range(20) for n in range(30)]).build()
    after = splits_by_id(project)
    assert len(after) > 560
    assert all(after.get(key, splits) == splits for key, splits in before.items())


def test_a_question_between_stock_phrases_is_no_template(project):
    texts = [f"{words('asked', 10)} {words(n, 5)}{end}" for n in range(600) for end in ("", "!")]
    project.settings["gates"] = NO_GATES
    project.write("a.jsonl", [{"text": text, "label": "a", "id": 0} for text in texts]).build()
    assert not read_ledger(open_store(project.out), "first").boilerplate.templates


def test_many_edited_copies_of_one_text_are_no_template(project):
    def edited(number):
        parts, place = BEFORE.split(), random.Random(number).randrange(146)
        return " ".join([*parts[:place], words(number, 4), *parts[place + 4 :]])

    rows = [{"text": edited(n), "label": "a", "id": "copy"} for n in range(40)]
    project.write("a.jsonl", rows + [{"text": words(n, 9), "label": "a", "id": n} for n in range(400)]).build()
    assert_divided_by_ratios(splits_by_id(project))


def test_a_template_that_trickles_in_is_found_and_no_row_moves(project):
    project.settings["gates"], seen = NO_GATES, {}
    project.write_day(1, [{"text": words(-1 - n, 9), "label": "a", "id": -1 - n} for n in range(20)])
    for day in range(2, 12):
        ids = range(4 * day, 4 * day + 4)
        project.write_day(day, [{"text": f"{BEFORE} {words(n, 6)}", "label": "a", "id": n} for n in ids]).build()
        assert all(seen.setdefault(key, splits) == splits for key, splits in splits_by_id(project).items())
    assert len(splits_by_id(project)) == 60
    shutil.rmtree(Path(project.out, "cache"))
    assert project.build().unchanged


@pytest.mark.parametrize(
    "opened",
    [
        lambda n, asked: chat(["Hi", "Hello!"][n % 2], asked),
        lambda n, asked: chat(f"Good day {n % 25}", asked),
        lambda n, asked: chat("Hi", "I have a question.", asked),
        lambda n, asked: chat(BEFORE, asked, system="Be kind."),
        lambda n, asked: chat("Hi", f"{BEFORE} {asked}"),
        lambda n, asked: chat("Summarise this.", "Thanks", system=asked),
    ],
    ids=["greeting", "many greetings", "two turns", "long script", "greeting and template", "system turn"],
)
@pytest.mark.parametrize("rules", [{}, {"whitespace": True}], ids=["as read", "cleaned"])
def test_chats_divide_by_their_first_telling_turn(chats, opened, rules):
    rows = [opened(n, words(n, 12)) | {"id": n} for n in range(300)]
    repeats = [opened(n + 1, words(n, 12).upper()) | {"id": n} for n in range(40)]
    chats.write("a.jsonl", rows + repeats).set(clean=rules).build()
    splits = splits_by_id(chats)
    assert len(splits) == 300
    assert_divided_by_ratios(splits)


def test_the_branches_of_one_conversation_stay_together(chats):
    rows = [chat(words(n, 20), words(f"{n} {way}", 9), id=n) for n in range(100) for way in range(12)]
    assert chats.write("a.jsonl", rows).build().rows.kept == 1200
    assert_divided_by_ratios(splits_by_id(chats))


def test_chats_keep_their_split_when_their_greeting_turns_out_to_be_common(chats):
    chats.settings["gates"] = NO_GATES
    early = [chat("Hi", words(n, 9), id=n) for n in range(9)] + [chat(words(n, 9), id=n) for n in range(9, 30)]
    chats.write_day(1, early).build()
    before = splits_by_id(chats)
    chats.write_day(2, [chat("Hi", words(n, 9), id=n) for n in range(30, 300)]).build()
    chats.set(clean={"unicode": "NFKC"}).build()
    splits = splits_by_id(chats)
    assert before.items() < splits.items()
    assert_divided_by_ratios(splits)
