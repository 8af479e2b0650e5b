import pickle

import pandas as pd
import pytest
import torch
import transformers
import yaml

import shardline
from shardline.commands.init import guess_spec
from shardline.commands.preview import preview_rows
from shardline.errors import GateError, InputError, SpecError
from shardline.kinds.guessing import guess_task
from shardline.spec import load_spec
from shardline.stages.plan import max_length_of
from shardline.tokenization.resolving import resolve_tokenizer
from shardline.tokenization.target_side import target_frame
from tests.support.project import auto_tokenizer, make_rows, slow

T5 = "google-t5/t5-small"


def prepared(project, name=T5, max_length=16, **task):
    texts = [row["text"] for row in make_rows(60)]
    rows = [{"input": text, "output": other} for text, other in zip(texts[:20] * 2, texts[20:], strict=True)]
    project.write("a.jsonl", [*rows, rows[0], {"input": "Why?"}])
    tokenizer = {"name": name, "max_length": max_length}
    return project.set(task={"kind": "seq2seq", **task}, tokenizer=tokenizer, output={"keep": ["input", "output"]})


def assert_exact(project, tokenizer, lengths, prefix=""):
    for row in (rows := project.rows()):
        assert row["input_ids"] == tokenizer(prefix + row["input"], truncation=True, max_length=lengths[0]).input_ids
        assert row["labels"] == tokenizer(text_target=row["output"], truncation=True, max_length=lengths[1]).input_ids
    cut = sum(len(row["input_ids"]) == lengths[0] or len(row["labels"]) == lengths[1] for row in rows)
    assert sum(unit.tokens.truncated for unit in project.version().manifest.units) == cut


@pytest.mark.parametrize(
    ("name", "output_length"),
    [(T5, None), (T5, 18), pytest.param("facebook/bart-large-cnn", 18, marks=pytest.mark.slow)],
)
def test_ids_are_the_library_s_and_an_input_stays_in_one_split(project, with_kernels, name, output_length):
    prepared(project, name, 22, template="summarize: {input}", max_output_length=output_length).build()
    assert_exact(project, auto_tokenizer(name), (22, output_length or 22), "summarize: ")
    assert project.version().manifest.engines["cpu"]
    assert len({(row["input"], row["split"]) for row in project.rows()}) == 20
    assert sorted(project.rejects()) == [(41, "duplicate"), (42, "missing_text")]


@pytest.mark.parametrize("parsed", [False, ["<extra_id_1>"]])
def test_sentinels_get_the_library_s_ids(project, with_kernels, parsed):
    rows = [{"input": "a <extra_id_0> lamp</s>", "output": "<extra_id_0> broken <extra_id_1>"}]
    prepared(project).write("a.jsonl", rows).set(split={"ratios": {"train": 1}})
    project.set(tokenizer={"parse_special_tokens": parsed}).build()
    assert_exact(project, auto_tokenizer(T5), (16, 16))
    assert project.version().manifest.engines == {"cpu": 2}


def test_t5_takes_a_step_on_the_library_s_own_batches(project):
    prepared(project, max_output_length=24).build()
    tokenizer, data = auto_tokenizer(T5), shardline.load(project.out, split="train")
    assert_exact(project, tokenizer, (16, 24))
    sizes = {"d_model": 4, "d_kv": 2, "d_ff": 4, "num_layers": 1, "num_heads": 1, "decoder_start_token_id": 0}
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes))
    rows = data.remove_columns(["input", "output"]).to_list()[:8]
    theirs, ours = transformers.DataCollatorForSeq2Seq(tokenizer)(rows), shardline.Collator.of(project.version())(rows)
    assert {name: each.tolist() for name, each in ours.items()} == {n: each.tolist() for n, each in theirs.items()}
    args = transformers.Seq2SeqTrainingArguments(project.folder / "run", max_steps=1, use_cpu=True, save_strategy="no")
    collator, before = transformers.DataCollatorForSeq2Seq(tokenizer, model), model.shared.weight.clone()
    assert transformers.Seq2SeqTrainer(model, args, collator, data).train().training_loss > 0
    assert not torch.equal(before, model.shared.weight)
    assert [each.column for each in preview_rows(load_spec(project.spec_path()), 1).examples] == ["input_ids", "labels"]


@pytest.mark.parametrize("family", ["t5", "bart", "mbart", "m2m_100"])
def test_the_decoder_reads_the_output_under_label_smoothing(project, family):
    prepared(project).build()
    sizes = {"d_model": 4, "vocab_size": 32128, "pad_token_id": 0, "decoder_start_token_id": 2}
    for part in ("layers", "attention_heads", "ffn_dim"):
        sizes |= {f"encoder_{part}": 1, f"decoder_{part}": 1}
    sizes |= {"d_kv": 2, "d_ff": 4, "num_layers": 1, "num_heads": 1}
    model = transformers.AutoModelForSeq2SeqLM.from_config(transformers.AutoConfig.for_model(family, **sizes)).eval()
    args = transformers.Seq2SeqTrainingArguments(project.folder / "run", use_cpu=True, label_smoothing_factor=0.1)
    trainer = transformers.Seq2SeqTrainer(model, **shardline.for_trainer(project.out, args))
    sent = pickle.dumps(trainer.data_collator)
    assert len(sent) < 50_000  # no weights go to a worker
    batch = pickle.loads(sent)(shardline.load(project.out, split="train").to_list()[:4])
    expected = model(**{name: batch[name] for name in ("input_ids", "attention_mask", "labels")}).logits
    assert torch.equal(trainer.compute_loss(model, batch, return_outputs=True)[1].logits, expected)


@pytest.mark.parametrize(("side", "other"), [("input", "output"), ("output", "input")])
def test_a_side_that_the_tokenizer_cannot_spell_is_not_published(project, side, other):
    rows = [{side: "the " * 15 + "谢" * 18, other: row["text"]} for row in make_rows(100)]
    prepared(project, max_length=64).write("a.jsonl", rows).set(split={"ratios": {"train": 1}})
    with pytest.raises(GateError, match=rf"max_unknown.* 51\.4% of the new {side}s' tokens"):  # 18 beside 17 tokens
        project.build()


@pytest.mark.parametrize(
    ("lengths", "notice"),
    [((64, 4), "outputs reach task.max_output_length"), ((4, 64), "inputs reach tokenizer.max_length")],
)
def test_the_limit_that_cuts_is_named(project, lengths, notice):
    prepared(project, max_length=lengths[0], max_output_length=lengths[1]).build()
    assert project.version().manifest.notices == [f"100% of the {notice}, where they are cut."]


def translator(folder, name="MBartTokenizer", **settings):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *"▁abcdefghijklmnopqrstuvwxyzé'-0123456789"]
    getattr(transformers, name)(vocab=[(piece, -1.0) for piece in pieces], **settings).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("settings", slow({"name": "MBart50Tokenizer", "truncation_side": "left"}, {}))
def test_an_output_gets_its_own_language_code(project, settings):
    folder = translator(project.folder / "mbart", src_lang="de_DE", tgt_lang="fr_XX", **settings)
    prepared(project, folder, 70, max_output_length=90).build()
    assert_exact(project, tokenizer := auto_tokenizer(folder), (70, 90))
    assert all(tokenizer.convert_tokens_to_ids("fr_XX") in row["labels"] for row in project.rows())


@pytest.mark.parametrize(("frame", "message"), [(None, "tgt_lang="), (([2], []), "never learn to stop")])
def test_an_output_with_no_known_language_or_no_end_is_refused(project, frame, message):
    spec = load_spec(prepared(project).spec_path())
    with pytest.raises(SpecError, match=message):
        max_length_of(spec, resolve_tokenizer(spec.tokenizer)[0].model_copy(update={"target_frame": frame}))


def test_a_target_s_frame_is_known_only_with_its_language(tmp_path):
    def frame(**languages):
        tokenizer = auto_tokenizer(translator(tmp_path / "-".join(languages.values()), **languages))
        found = target_frame(tokenizer, ["one text", "another"])
        return found and [tokenizer.convert_ids_to_tokens(ids) for ids in found]

    assert frame(src_lang="de_DE", tgt_lang="fr_XX") == [[], ["</s>", "fr_XX"]]
    assert frame(src_lang="de_DE") is None
    assert frame(src_lang="de_DE", tgt_lang="french") is None


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("openai-community/gpt2", {}, "set task.kind to instruction"),
        (T5, {"kind": "chat"}, "Set task.kind to seq2seq"),
        (T5, {"max_output_length": 1}, "leaves no room"),
        (T5, {"template": "{input} {output}"}, "different columns"),
    ],
)
def test_what_cannot_work_is_refused(project, name, task, message):
    with pytest.raises(SpecError, match=message):
        prepared(project, name, **task).build()


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (["article", "highlights"], "seq2seq"),
        (["input", "output"], "seq2seq"),
        (["translation.de", "translation.en"], "seq2seq"),
        (["instruction", "output"], "instruction"),
    ],
)
def test_it_is_guessed(names, kind):
    sample = {name: [row["text"] for row in make_rows(20, seed)] for seed, name in enumerate(names)}
    assert list(guess_task(sample, {}).values()) == [kind, *names]


def guessed(project, name, **columns):
    frame, path = pd.DataFrame(columns), project.folder / name
    frame.to_parquet(path) if name.endswith("parquet") else frame.to_csv(path, index=False)
    return yaml.safe_load(guess_spec(str(path), "example", project.folder))


@pytest.mark.parametrize(
    ("word", "column", "name"),
    [
        ("größer", "target", T5),
        ("谢谢", "target", "facebook/bart-base"),
        ("año", "target", "facebook/bart-base"),
        ("f() {}", "target", "facebook/bart-base"),
        ("año", "text", "distilbert/distilbert-base-uncased"),
        ("ขอบคุณ" * 3, "text", "FacebookAI/xlm-roberta-base"),
    ],
)
def test_init_chooses_a_tokenizer_that_spells_the_sample(project, word, column, name):
    texts = [row["text"] for row in make_rows(20)]
    other = {"source": texts} if column == "target" else {"label": ["a", "b"] * 10}
    spec = guessed(project, "a.csv", **other, **{column: [f"{word} {text}" for text in texts]})
    assert spec["tokenizer"]["name"] == name


def test_init_never_takes_objects_for_texts(project):
    texts = [row["text"] for row in make_rows(20)]
    pairs = [{"de": text, "en": text[::-1]} for text in texts]
    task = guessed(project, "a.parquet", translation=pairs)["task"]
    assert task == {"kind": "seq2seq", "input": "translation.de", "output": "translation.en"}
    assert guessed(project, "a.csv", meta=pairs, body=texts)["task"] == {"kind": "text", "text": "body"}
    for name in ("translation", "pair"):
        with pytest.raises(InputError, match=rf"a\.csv: The column '{name}' holds objects.*JSON Lines.*{name}\.de"):
            guessed(project, "a.csv", id=range(20), **{name: pairs})
