"""Preference data, held to what TRL's trainers make of the raw rows."""

import pytest
import torch
from datasets import Dataset, load_from_disk
from transformers import AutoConfig, AutoModelForSequenceClassification
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer, RewardConfig, RewardTrainer

import shardline
from shardline.catalog.verifying import problems_of
from shardline.commands.preview import preview_rows
from shardline.errors import InputError
from shardline.kinds.guessing import guess_task
from shardline.spec import load_spec
from shardline.training.exporting import export
from tests.support.project import ROOT, auto_tokenizer, make_rows
from tests.support.tiny_models import tiny_model

SMALL = str(ROOT / "tests/stored/format_1_kinds/tokenizer")
"""TRL hashes its tokenizer at each `map`, which takes seconds with a real vocabulary."""
UNPAIRED = {"completion": "completion", "label": "label"}
OWN_TEMPLATE = "{% for m in messages %}{{ m.role + ':\\n' + m.content + eos_token }}{% endfor %}" + (
    "{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)


def user(text):
    return {"role": "user", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


def transcript(question, reply):
    return f"\n\nHuman: {question}\n\nAssistant: Go on.\n\nHuman: Well?\n\nAssistant: {reply}"


FORMS = {
    "text": lambda q, a, b: {"prompt": q, "chosen": f" {a}", "rejected": f" {b}"},
    "transcript": lambda q, a, b: {
        "chosen": transcript(q, f"I think {a}"),
        "rejected": transcript(q, f"I thought {b}"),
    },
    "messages": lambda q, a, b: {
        "prompt": [user(q), answer("Go on."), user("Well?")],
        "chosen": [answer(a)],
        "rejected": [answer(b), user("No"), answer("Sorry")],
    },
    "whole chats": lambda q, a, b: {"chosen": [user(q), answer(a)], "rejected": [user(q), answer(b)]},
}


def pairs(form, count=4):
    texts = [row["text"] for row in make_rows(3 * count)]
    return list(map(FORMS[form], texts[::3], texts[1::3], texts[2::3], strict=True))


def preference(project, records, **task):
    return project.write("a.jsonl", records).set(
        task={"kind": "preference", **task},
        tokenizer={"name": SMALL, "max_length": 400},
        split={"ratios": {"train": 1}},
        gates={"max_rejected": 1},
        output={"keep": None},
    )


def built(project):
    """The rows, in the order of their lines."""
    project.build()
    lines = project.version().origins("train")["line"].to_numpy()
    return shardline.load(project.out, split="train").select(lines.argsort())


def settings(config, folder):
    options = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": [], "save_strategy": "no"}
    return config(folder, max_steps=1, per_device_train_batch_size=2, **options)


def models():
    sizes = {"vocab_size": 1000, "hidden_size": 8, "num_hidden_layers": 1}
    return {
        "model": tiny_model("llama", **sizes, initializer_range=0.5),
        "ref_model": tiny_model("llama", **sizes, initializer_range=0.3),
    }


def trainer_of(trainer, config, rows, folder, **more):
    given = {"args": settings(config, folder), "train_dataset": rows, "processing_class": auto_tokenizer(SMALL)}
    return trainer(**models(), **given | more)


@pytest.mark.parametrize("form", FORMS)
def test_dpo_has_the_ids_and_the_loss_of_the_raw_rows(project, form):
    rows = built(preference(project, pairs(form)))
    ours, theirs = (
        trainer_of(DPOTrainer, DPOConfig, each, project.folder) for each in (rows, Dataset.from_list(pairs(form)))
    )
    for row, again, raw in zip(rows, ours.train_dataset, theirs.train_dataset, strict=True):
        for side in ("chosen_ids", "rejected_ids"):
            assert row[side] == raw["prompt_ids"] + raw[side] == again["prompt_ids"] + again[side]
        assert row["prompt_length"] == len(again["prompt_ids"])
        # TRL ends an implicit prompt where the answers happen to part, here inside a word.
        assert (
            row["prompt"].endswith("Assistant:") if form == "transcript" else again["prompt_ids"] == raw["prompt_ids"]
        )
    with torch.no_grad():
        loss, expected = (
            each.compute_loss(each.model, each.data_collator([each.train_dataset[0]])) for each in (ours, theirs)
        )
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)


def test_each_trainer_takes_a_step_on_pairs(project):
    rows = built(preference(project, pairs("whole chats", 2)))
    for trainer, config in ((DPOTrainer, DPOConfig), (KTOTrainer, KTOConfig)):
        assert trainer_of(trainer, config, rows, project.folder).train().training_loss > 0
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    scorer = AutoModelForSequenceClassification.from_config(
        AutoConfig.for_model("llama", vocab_size=1000, num_labels=1, **sizes)
    )
    reward = RewardTrainer(scorer, **shardline.for_trainer(project.out, settings(RewardConfig, project.folder)))
    assert sorted(reward.train_dataset["chosen_ids"]) == sorted(rows["chosen_ids"])
    assert reward.train().training_loss > 0


def test_kto_takes_unpaired_rows(project):
    records = [
        {"prompt": prompt, "completion": completion, "label": label}
        for prompt, completion, label in [
            ("42", " is even", True),
            ("[1, 2]", "3", "0"),
            ("42", " is even", "no"),
            ("a", "b", 2),
            ("c", "d", 1),
        ]
    ]
    rows = built(preference(project, records, **UNPAIRED))
    assert sorted(project.rejects()) == [(1, "label_conflict"), (4, "no_verdict")]
    assert (list(rows["label"]), project.version().labels) == ([False, False, True], [])
    kto = trainer_of(KTOTrainer, KTOConfig, rows, project.folder)
    assert sorted(row["prompt_ids"] + row["completion_ids"] for row in kto.train_dataset) == sorted(rows["input_ids"])
    assert kto.train().training_loss > 0
    for config in (DPOConfig, RewardConfig):
        with pytest.raises(shardline.errors.DatasetError, match=f"{config.__name__} needs a chosen.*KTOTrainer"):
            shardline.for_trainer(project.out, settings(config, project.folder))


def test_unpaired_files_are_refused_with_the_keys_that_read_them(project):
    with pytest.raises(InputError, match=r"set task\.completion and task\.label"):
        preference(project, [{"prompt": "a", "completion": "b", "label": True}] * 2).build()


def test_what_is_set_aside(project):
    def pair(chosen, rejected, prompt="Which?"):
        return {"prompt": prompt, "chosen": chosen, "rejected": rejected}

    records = [
        ("label_conflict", pair(" one", " two")),
        (None, pair(" two", " one")),
        ("duplicate", pair(" two", " one")),
        ("identical_answers", pair(" one", " one\n")),
        ("identical_answers", pair(" Ask a@example.com", " Ask b@example.com")),
        ("identical_answers", pair([answer("Yes")], [answer("Yes</s>")])),
        ("over_max_length", pair(" la" * 400 + " one", " la" * 400 + " two")),
        ("special_token", pair(" one<s>", " two")),
        ("empty_text", pair(" ", " two")),
        ("missing_text", pair(None, " two")),
        ("no_shared_prompt", pair("One", "Two", None)),
        ("no_shared_prompt", pair([user("A"), answer("B")], [user("C"), answer("D")], None)),
        ("no_shared_prompt", pair([user("A"), answer("B")], [user("A"), answer("D")], "Other")),
        ("no_shared_prompt", pair(transcript("A", "B"), transcript("A", "B").replace("Well", "So"), None)),
        ("do_not_train", pair([answer("B") | {"weight": 0}], [answer("D")])),
        ("tool_call_left_out", pair([answer("B") | {"tool_calls": [{"name": "look"}]}], [answer("D")])),
        (None, pair([user("Who?"), answer("Me  too")], [user("Who?"), answer("You")], "Who?")),
        (None, pair({"from": "gpt", "value": "Here"}, "There", [{"from": "human", "value": "Where?"}])),
        (None, pair("The sky is blue", "The sky is black", None) | {"system": "Be brief."}),
    ]
    rows = built(preference(project, [row for _, row in records]).set(clean={"redact": ["email"], "whitespace": True}))
    assert sorted(project.rejects()) == [(line, reason) for line, (reason, _) in enumerate(records, 1) if reason]
    assert [(row["prompt"], row["chosen"], row["rejected"]) for row in rows] == [
        ("Which?", " two</s>", " one</s>"),
        ([user("Who?")], [answer("Me too")], [answer("You")]),
        ([user("Where?")], [answer("Here")], [answer("There")]),
        ("Be brief. The sky is", " blue</s>", " black</s>"),
    ]
    manifest = project.version().manifest
    assert (manifest.labels, manifest.class_weights, list(problems_of(project.version()))) == ([], None, [])


def test_a_prompt_stays_in_one_split_however_its_answers_begin(project):
    questions = [row["text"] + "?" for row in make_rows(20)]
    records = [
        form(question, f"{opening} yes", f"{opening} no")
        for question in questions
        for opening in ("Surely", "I would say")
        for form in (*FORMS.values(), lambda q, a, b: {"chosen": f"{q} {a}", "rejected": f"{q} {b}"})
    ]
    preference(project, records).set(split={"ratios": {"train": 0.5, "test": 0.5}}).build()
    placed = [
        {(line - 1) // 10 for line in project.version().origins(split)["line"].to_pylist()}
        for split in ("train", "test")
    ]
    assert (all(placed), placed[0] & placed[1]) == (True, set())
    assert {reason for _, reason in project.rejects()} <= {"duplicate"}


ALPACA = "Below is an instruction. Write a response.\n\n### Instruction:\n{}\n\n### Response:"


@pytest.mark.parametrize("form", ["Read this. {}?", "Be brief. Be kind. Be right. {}.", ALPACA])
def test_a_prompt_is_in_one_split_whether_it_is_given_or_not(project, form):
    prompts = [form.format(row["text"]) for row in make_rows(30)]
    records = [
        row
        for prompt in prompts
        for row in (FORMS["text"](prompt, "Yes", "No"), {"chosen": f"{prompt} I say so", "rejected": f"{prompt} I do"})
    ]
    preference(project, records).set(split={"ratios": {"train": 0.5, "test": 0.5}, "near_copies": "keep"}).build()
    train, test = (project.version().origins(split)["line"].to_numpy() for split in ("train", "test"))
    assert (len(train) + len(test), set((train - 1) // 2) & set((test - 1) // 2)) == (60, set())
    assert min(len(train), len(test)) > 10


@pytest.mark.parametrize(
    ("records", "completions"),
    [
        ([("Hello", "Hello there"), ("No", "Nothing"), ("Hi", "Hi"), ("Why?", " So")], None),
        ([("No", "Nothing")], None),
        ([("The sky", "The sky is"), ("One", "One two"), ("Why?", " So")], [" is", " two", " So"]),
    ],
)
def test_a_prompt_is_taken_off_its_answer_only_where_the_file_repeats_them(project, records, completions):
    rows = [{"prompt": prompt, "completion": completion, "label": True} for prompt, completion in records]
    found = [each.removesuffix("</s>") for each in built(preference(project, rows, **UNPAIRED))["completion"]]
    assert found == (completions or [completion for _, completion in records])


def test_all_that_belongs_to_a_prompt_reaches_it(project):
    records = [
        {"prompt": "Shorten", "input": "A long text", "chosen": "A", "rejected": "B"},
        {"prompt": "And?", "input": "", "history": [["Who?", "Me"]], "chosen": "A", "rejected": "B"},
        {"chosen": "สวัสดีครับ", "rejected": "สวัสดีจ้า"},
    ]
    rows = built(preference(project, records, chat_template="default"))
    assert list(rows["prompt"]) == [
        [user("Shorten\n\nA long text")],
        [user("Who?"), answer("Me"), user("And?")],
        [user("สวัสดี")],
    ]
    assert "chat_template_kwargs" not in rows.column_names


def test_quality_rules_judge_each_answer_by_itself(project):
    first, second, third, closing = (f"{row['text']} and so on, as it always was." for row in make_rows(4))
    records = [
        {"prompt": first, "chosen": f"{second}\n{closing}", "rejected": f"{third}\n{closing}"},
        {"prompt": second, "chosen": first, "rejected": f"{closing}\n{closing}"},
    ]
    built(preference(project, records).set(clean={"quality": ["fineweb"]}))
    assert list(project.rejects()) == [(2, "fineweb_line_repeats")]


def test_a_template_of_the_spec_reaches_the_trainer(project):
    rows = built(
        preference(project, [{"prompt": "Which?", "chosen": "A", "rejected": "B"}], chat_template=OWN_TEMPLATE)
    )
    (row,) = trainer_of(DPOTrainer, DPOConfig, rows, project.folder).train_dataset
    assert row["prompt_ids"] + row["chosen_ids"] == rows[0]["chosen_ids"]
    assert auto_tokenizer(SMALL).decode(rows[0]["chosen_ids"]) == "user:\nWhich?</s>assistant:\nA</s>"


def test_texts_get_the_tokenizers_own_special_tokens(project):
    rows = built(preference(project, pairs("text", 1)).set(tokenizer={"name": "distilbert/distilbert-base-uncased"}))
    (raw,) = pairs("text", 1)
    assert rows[0]["chosen_ids"] == auto_tokenizer()(raw["prompt"] + raw["chosen"])["input_ids"]


def test_every_reader_gives_the_same_rows(project):
    rows = list(built(preference(project, pairs("messages"))))
    export(project.version(), project.folder / "export", megatron=False)
    for form in (shardline.load(project.out, streaming=True), load_from_disk(project.folder / "export")):
        assert sorted(form["train"], key=str) == sorted(rows, key=str)
    (batch,) = shardline.Loader(project.out, batch_size=4)
    for each in (batch, shardline.Collator.of(project.version())(rows)):
        assert set(each) == {"chosen_ids", "chosen_mask", "rejected_ids", "rejected_mask", "prompt_length"}
        assert sorted(each["prompt_length"].tolist()) == sorted(row["prompt_length"] for row in rows)
    assert preview_rows(load_spec(project.spec_path()), 1).batch["chosen_ids"] == [rows[0]["chosen_ids"]]


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["prompt", "chosen", "rejected"], {}),
        (["question", "chosen_response", "rejected"], {"prompt": "question", "chosen": "chosen_response"}),
        (["prompt", "completion", "label"], UNPAIRED),
        (["context", "chosen", "rejected"], {"prompt": "context"}),
        (["conversations", "chosen.from", "chosen.value", "rejected.from"], {"prompt": "conversations"}),
    ],
)
def test_guessing(names, keys):
    assert guess_task({name: [" true", " false"] for name in names}, {}) == {"kind": "preference"} | keys


def test_guessing_turns_and_signed_labels():
    sample = {"prompt": ["Why?", "How?"], "completion": ["So", "Thus"], "label": ["1", "-1"]}
    assert guess_task(sample, {}) == {"kind": "preference", **UNPAIRED, "chat_template": "default"}
