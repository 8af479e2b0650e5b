import pytest
from tokenizers import processors
from transformers import AutoTokenizer

from shardline.errors import GateError, SpecError
from shardline.spec.model import Tokenizer
from shardline.tokenization.resolving import resolve_tokenizer
from tests.support.project import DISTILBERT, auto_tokenizer, make_rows

SMOL, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "google-t5/t5-small"
START, END = "<|im_start|>", "<|im_end|>"
LISTED = {"parse_special_tokens": [START, END], "add_tokens": ["<think>", "</think>"]}
"""One set for all tests, since each takes seconds to export and to make a kernel's tables for."""


def prepared(project, rows, task, name=SMOL, **tokenizer):
    project.write("a.jsonl", [row | {"id": number} for number, row in enumerate(rows)])
    project.set(task=task, tokenizer={"name": name, "max_length": 64} | tokenizer, output={"keep": ["id"]})
    return project.set(split={"ratios": {"train": 1}})


def built(project, column="input_ids"):
    project.build()
    return [row[column] for row in sorted(project.rows(), key=lambda row: int(row["id"]))]


def letters(text):
    return auto_tokenizer(SMOL)(text, split_special_tokens=True)["input_ids"]


@pytest.fixture(scope="module")
def with_start_token(tmp_path_factory):
    """Opens each text itself, as Llama's and Mistral's do."""
    tokenizer, folder = AutoTokenizer.from_pretrained(SMOL), tmp_path_factory.mktemp("tokenizer")
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        f"{START} $A", special_tokens=[(START, 1)]
    )
    tokenizer.save_pretrained(folder)
    return str(folder)


def test_rendered_chats_are_refused_until_their_tokens_are_parsed(project, with_kernels):
    texts = [f"{START}user\nIs {number} odd?{END}\n{START}assistant\nAsk again.{END}" for number in range(3)]
    prepared(project, [{"text": text} for text in [*texts, "Not <|endoftext|> here"]], {"kind": "text"})
    with pytest.raises(GateError, match=r"a\.jsonl.*im_end.*im_start.*tokenizer\.parse_special_tokens"):
        project.build()
    rows = built(project.set(tokenizer=LISTED))
    assert rows == [*auto_tokenizer(SMOL)(texts)["input_ids"], [*letters("Not <|endoftext|> here"), 2]]
    assert project.version().manifest.engines == {"cpu": 4}


def test_a_template_that_spells_special_tokens_is_refused(project):
    task = {"kind": "instruction", "template": f"{START}user\n{{instruction}}{END}\n"}
    with pytest.raises(GateError, match="max_spelled"):
        prepared(project, [{"instruction": "Why?", "output": "Because."}], task).build()


def test_other_days_do_not_hide_one_that_spells_special_tokens(project):
    project.write_day(1, make_rows(300)).build()
    project.write_day(2, [row | {"text": f"[SEP] {row['text']}"} for row in make_rows(120, 2)])
    with pytest.raises(GateError, match=r'dt=2026-01-02.*\["\[SEP\]"\]'):
        project.build()


def test_chats_that_are_set_aside_for_their_tokens_count_as_lost(project):
    def chat(number):
        question = f"Number {number} {'<|endoftext|>' * (number % 4 > 0)}?"
        return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": "Yes."}]}

    with pytest.raises(GateError, match=r"max_set_aside.*parse_special_tokens"):
        prepared(project, list(map(chat, range(40))), {"kind": "chat"}).build()


@pytest.mark.parametrize("parsed", [False, True])
@pytest.mark.parametrize("adds_start", [False, True])
def test_start_and_end_tokens_come_once(project, with_start_token, adds_start, parsed):
    settings = {"name": with_start_token if adds_start else SMOL, "parse_special_tokens": parsed}
    texts = [f"{START}One{END}\n", f"Two{END} {END}", "Three"]
    prepared(project, [{"text": text} for text in texts], {"kind": "text"}, **settings)
    opening = [1] * adds_start
    assert built(project) == [[1, *letters("One"), 2], [*opening, *letters("Two"), 2], [*opening, *letters("Three"), 2]]

    rows = [{"instruction": f"{START}One", "output": f"Two{END}"}, {"instruction": "Three", "output": f"{START}Four"}]
    prepared(project, rows, {"kind": "instruction", "prompt": "plain"}, **settings)
    first, second = built(project)
    assert first == [1, *letters("One\nTwo"), 2]
    is_meant = parsed and not adds_start  # as the opening of a turn
    assert second == [*opening, *letters("Three\n"), *[1] * is_meant, *letters("Four"), 2]
    assert built(project, "labels")[0] == [-100, -100, -100, *letters("Two"), 2]


def test_a_classifier_gets_its_parsed_frame_once(project):
    prepared(project, [{"text": "[CLS] a [SEP] b [SEP]", "label": "x"}], {}, DISTILBERT, parse_special_tokens="true")
    assert built(project) == [auto_tokenizer()("a [SEP] b")["input_ids"]]


def test_added_tokens_are_in_the_rows_and_in_the_stored_tokenizer(project, with_kernels):
    texts = ["<think>So, </think> it is.", "a<think>b <thin"]
    rows = built(prepared(project, [{"text": text, "label": "x"} for text in texts], {}, **LISTED))
    expected, manifest = AutoTokenizer.from_pretrained(SMOL), project.version().manifest
    expected.add_tokens(LISTED["add_tokens"])
    stored = AutoTokenizer.from_pretrained(f"{project.out}/{manifest.tokenizer.folder}")
    assert rows == expected(texts)["input_ids"] == stored(texts)["input_ids"]
    assert (manifest.tokenizer.vocabulary_size, manifest.engines) == (len(auto_tokenizer(SMOL)) + 2, {"cpu": 2})


def test_a_listed_token_must_exist():
    with pytest.raises(SpecError, match=r"no special token '<s>'.*add_tokens"):
        resolve_tokenizer(Tokenizer(name=SMOL, parse_special_tokens=["<s>"]))


@pytest.mark.parametrize(("name", "kind"), [(T5, "instruction"), (T5, "chat"), ("facebook/bart-large-cnn", "chat")])
def test_an_encoder_decoder_is_refused_an_answer_in_its_input(project, name, kind):
    with pytest.raises(SpecError, match="encoder-decoder"):
        prepared(project, [{"instruction": "Why?", "output": "Because."}], {"kind": kind}, name).build()


@pytest.mark.parametrize("by_kernel", [False, True])
def test_a_decoder_gets_a_separator_that_truncation_keeps(project, request, by_kernel):
    if by_kernel:
        request.getfixturevalue("with_kernels")
    pairs = [("Why?", "So."), ("one " * 40, "So."), ("Why?", "two " * 40)]
    rows = [{"a": first, "b": second, "label": "x"} for first, second in pairs]
    why, so, ones, twos = (letters(text.strip()) for text in ("Why?", "So.", "one " * 40, "two " * 40))
    assert built(prepared(project, rows, {"text": ["a", "b"]}, max_length=9)) == [
        [*why, 2, *so],
        [*ones[:6], 2, *so],
        [*why, 2, *twos[:6]],
    ]
