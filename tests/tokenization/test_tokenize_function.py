"""`shardline.tokenize`, held to `Dataset.map`."""

import copy
import logging
import pickle
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, List, Value
from tokenizers import Tokenizer, models, normalizers
from transformers import BertTokenizer, ByT5Tokenizer, PreTrainedTokenizerFast

import shardline
from shardline.errors import InputError, SpecError
from shardline.tokenization import encoder
from tests.support.project import DISTILBERT, auto_tokenizer, make_rows
from tests.tokenization.held_to_reference import AWKWARD

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
GPT2 = "openai-community/gpt2"


@cache
def columns():
    rng = random.Random(0)
    texts = [row["text"] for row in make_rows(40)] + ["".join(rng.choices(AWKWARD, k=12)) for _ in range(77)]
    texts += ["", "[SEP] a </s> b <|endoftext|>", "long " * 1100]
    return {
        "label": [number % 2 for number in range(len(texts))],
        "text": texts,
        "other": rng.sample(texts, len(texts)),
    }


@pytest.fixture
def data(tmp_path):
    """On disk, in many chunks."""
    table = pa.Table.from_batches(pa.table(columns()).to_batches(7))
    features = datasets.Features(label=ClassLabel(names=["no", "yes"]), text=Value("string"), other=Value("string"))
    with pa.ipc.new_stream(str(tmp_path / "data.arrow"), features.arrow_schema) as writer:
        writer.write_table(table.cast(features.arrow_schema))
    return Dataset.from_file(str(tmp_path / "data.arrow"), split=datasets.Split.TRAIN)


@pytest.fixture
def bert():
    return copy.deepcopy(auto_tokenizer())


@pytest.fixture
def engines(with_kernels, monkeypatch, caplog):
    """Gives what has been logged of the engines' work since it was last asked."""
    monkeypatch.setattr("shardline.mapping.rows.BATCH_BYTES", 5000)
    monkeypatch.setattr(logging.getLogger("shardline"), "propagate", True)
    caplog.set_level(logging.INFO, "shardline")

    def used():
        lines = "".join(line for line in caplog.messages if "rows by engine" in line)
        caplog.clear()
        return next((name for name in ("cpu", "reference") if name in lines), None)

    return used


def assert_as_map(data, tokenizer, text="text", max_length=None, **options):
    got = shardline.tokenize(data, tokenizer, text, max_length, **options)
    names = [text] if isinstance(text, str) else text
    expected = data.map(
        lambda rows: tokenizer(*(rows[name] for name in names), truncation=True, max_length=max_length),
        batched=True,
        keep_in_memory=True,
        load_from_cache_file=False,
        new_fingerprint="expected",
    )
    assert list(got.features.items()) == list(expected.features.items())
    assert (got.format, got.split) == (expected.format, expected.split)
    assert got.with_format(None)[:] == expected.with_format(None)[:]
    assert got.cache_files
    return got


@pytest.mark.parametrize(("text", "max_length"), [("text", None), (["text", "other"], 21)])
@pytest.mark.parametrize("name", [DISTILBERT, GPT2, "google-t5/t5-small"])
def test_each_kernel_gives_what_map_gives(data, engines, name, text, max_length):
    assert_as_map(data, auto_tokenizer(name), text, max_length, num_proc=3)
    assert engines() == "cpu"


CHANGES = {
    "an added word": (lambda tokenizer: tokenizer.add_tokens(["Hello"]), "reference"),
    "the left side": (lambda tokenizer: setattr(tokenizer, "truncation_side", "left"), "reference"),
    "a length": (lambda tokenizer: setattr(tokenizer, "model_max_length", 9), "cpu"),
    "no length": (lambda tokenizer: setattr(tokenizer, "model_max_length", int(1e30)), "cpu"),
    "specials as letters": (lambda tokenizer: setattr(tokenizer, "split_special_tokens", True), "cpu"),
    "no mask": (lambda tokenizer: setattr(tokenizer, "model_input_names", ["input_ids"]), "cpu"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_tokenizer_counts_and_is_not_served_from_the_cache(data, bert, engines, change):
    before = shardline.tokenize(data, bert)
    engines()
    CHANGES[change][0](bert)
    assert assert_as_map(data, bert).cache_files != before.cache_files
    assert engines() == CHANGES[change][1]


@pytest.mark.parametrize("worth", [0, 1 << 20])
def test_what_earlier_calls_left_has_no_effect_and_stays(data, bert, monkeypatch, worth):
    monkeypatch.setattr("shardline.tokenization.engines.KERNEL_WORTH_BYTES", worth)
    expected = bert(columns()["text"], truncation=True)["input_ids"]
    bert("a", padding="max_length", truncation="only_first", max_length=7, stride=1, split_special_tokens=True)
    before = bert.backend_tokenizer.to_str()
    assert shardline.tokenize(data, bert)[:]["input_ids"] == expected
    assert (bert.backend_tokenizer.to_str(), bert.backend_tokenizer.encode_special_tokens) == (before, True)


SHAPES = {
    "shuffled": lambda data: data.shuffle(0),
    "repeated": lambda data: data.select([5, 3, 119, 5]),
    "sliced": lambda data: data.select(range(10, 50)),
    "filtered": lambda data: data.filter(lambda row: row["label"]),
    "in memory": lambda _: Dataset.from_dict(columns()),
    "large strings": lambda data: data.cast_column("text", Value("large_string")),
    "string views": lambda _: Dataset(pa.table({"text": pa.array(columns()["text"], pa.string_view())})),
    "only empty strings": lambda _: Dataset.from_dict({"text": [""] * 3}),
    "formatted": lambda data: data.with_format("python", columns=["text"]),
    "with ids": lambda _: Dataset.from_dict({"input_ids": [[1]] * 120, **columns()}),
    "with a mask of text": lambda data: data.rename_column("other", "attention_mask"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_data_of_any_shape(data, engines, monkeypatch, shape):
    monkeypatch.setattr("shardline.mapping.rows._FEW_ROWS", 40 if shape == "string views" else 10)
    assert_as_map(SHAPES[shape](data), auto_tokenizer())
    assert engines() == "cpu"


def test_what_is_left_to_map(data, engines):
    assert_as_map(
        data.with_transform(lambda rows: {"made": [text[::-1] for text in rows["text"]]}), auto_tokenizer(), "made"
    )
    bases = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"A": 0, "C": 1})))
    assert_as_map(Dataset.from_dict({"text": ["C", "A"]}), bases)
    narrow = datasets.Features(text=Value("string"), input_ids=List(Value("int8")))
    assert_as_map(Dataset.from_dict({"text": ["a"], "input_ids": [[1]]}, narrow), auto_tokenizer())


@pytest.mark.parametrize("worth", [0, 1 << 20])
def test_a_format_is_kept_even_one_that_map_fails_on(data, monkeypatch, worth):
    monkeypatch.setattr("shardline.tokenization.engines.KERNEL_WORTH_BYTES", worth)
    row = shardline.tokenize(data.with_format("numpy", columns=["label"]), auto_tokenizer())[0]
    assert sorted(row) == sorted(["label", *auto_tokenizer().model_input_names])
    assert row["input_ids"].tolist() == auto_tokenizer()(data[0]["text"])["input_ids"]


def test_splits_and_a_name(data, engines):
    splits = DatasetDict(train=data, test=data.select([3, 1]), none=data.select([]))
    got = shardline.tokenize(splits, DISTILBERT, max_length=8)
    expected = auto_tokenizer()(columns()["text"], truncation=True, max_length=8)["input_ids"]
    assert (type(got), list(got)) == (DatasetDict, list(splits))
    assert (got["train"][:]["input_ids"], got["test"][:]["input_ids"]) == (expected, [expected[3], expected[1]])
    assert (len(got["none"]), got["none"].column_names) == (0, data.column_names)


class RareOverride(BertTokenizer):
    def __call__(self, texts, **options):
        return super().__call__([text.replace("[SEP] a </s>", "rare") for text in texts], **options)


class HiddenOverride(BertTokenizer):
    """Changes ids in a method whose name does not say so."""

    last = 1

    def _eventual_warn_about_too_long_sequence(self, ids, *_):
        ids[-1] = self.last if len(ids) > 100 else ids[-1]


class Respelling:
    def normalize(self, text):
        text.replace("the", "eht")


def test_python_code_that_changes_ids_is_run(data, bert, engines):
    unsplit = Dataset.from_dict(columns())
    assert len(assert_as_map(unsplit, ByT5Tokenizer(), max_length=50, num_proc=2).cache_files) == 2
    assert_as_map(data, RareOverride.from_pretrained(DISTILBERT))
    bert.backend_tokenizer.normalizer = normalizers.Normalizer.custom(Respelling())
    assert_as_map(data, bert)
    hidden = HiddenOverride.from_pretrained(DISTILBERT)
    vars(hidden)["_vocab"] = None  # slow to hash
    for hidden.last in (2, 3):
        assert_as_map(data, hidden)
    assert engines() is None


def test_a_kernel_that_fails_its_check_gives_way_to_the_reference(data, engines, monkeypatch, caplog, tmp_path):
    def go_wrong(pieces, template, kept, ids, types, fill=encoder.fill_rows):
        fill(pieces, template, kept, ids, types)
        ids[:] += 1

    monkeypatch.setattr(encoder, "fill_rows", go_wrong)
    assert_as_map(data, auto_tokenizer())
    assert "gave different ids" in caplog.text
    assert (engines(), len(list(tmp_path.iterdir()))) == ("reference", 2)


def test_a_second_call_is_cached_unless_caching_is_off(data, engines):
    def run(data=data, **options):
        result = shardline.tokenize(data, auto_tokenizer(), **options)
        return result._fingerprint, Path(result.cache_files[0]["filename"]), engines()

    fingerprint, path, engine = run()
    assert (engine, run(num_proc=1, device="cpu")) == ("cpu", (fingerprint, path, None))
    others = [run(max_length=9), run(text="other"), run(data.shuffle(0))]
    assert len({fingerprint, *(each[0] for each in others)}) == 4
    datasets.disable_caching()
    try:
        for _ in range(2):
            _, other_path, engine = run()
            assert (engine, other_path.parent == path.parent) == ("cpu", False)
    finally:
        datasets.enable_caching()
    assert data.cleanup_cache_files() >= 4


def test_the_result_is_an_ordinary_dataset(engines, tmp_path):
    from torch.utils.data import DataLoader

    got = shardline.tokenize(Dataset.from_dict(columns()), auto_tokenizer())
    assert len(pickled := pickle.dumps(got)) < 5000
    got.save_to_disk(tmp_path / "saved")
    assert pickle.loads(pickled)[:] == datasets.load_from_disk(tmp_path / "saved")[:] == got[:]
    assert got.map(lambda row: {"size": len(row["input_ids"])})[0]["size"] == len(got[0]["input_ids"])
    assert list(DataLoader(got, None, num_workers=1, multiprocessing_context="fork")) == got.to_list()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"text": "body"}, InputError, "no column 'body'; it has 'label', 'text', 'other'"),
        ({"text": "label"}, InputError, "'label' holds int64"),
        ({"text": ["a", "b", "c"]}, SpecError, "3 columns"),
        ({"max_length": 0}, SpecError, "max_length is 0"),
        ({"num_proc": 1.5}, SpecError, "num_proc is 1.5"),
        ({"device": "gpu"}, SpecError, "auto, cpu or cuda"),
        ({"tokenizer": None}, SpecError, "a name or a folder"),
        ({"tokenizer": Path(__file__).parent}, SpecError, "Cannot load the tokenizer"),
        ({"tokenizer": ByT5Tokenizer(), "device": "cuda"}, SpecError, "^device is cuda, but no kernel"),
        ({"data": DatasetDict(test=Dataset.from_dict({"text": ["a", None]}))}, InputError, "^test: .* first in row 1"),
        ({"data": Dataset.from_dict({"text": ["a"]}).to_iterable_dataset()}, InputError, "without streaming"),
    ],
)
def test_errors_say_what_to_change(data, arguments, error, message):
    with pytest.raises(error, match=message):
        shardline.tokenize(**{"data": data, "tokenizer": auto_tokenizer()} | arguments)


SCRIPT = """
import sys
import datasets, multiprocess, shardline, transformers

print("started", flush=True)
tokenizer = transformers.BertTokenizer.from_pretrained(sys.argv[1])

def run(tokenizer, rows):
    data = datasets.Dataset.from_dict({"text": ["a b " * 300] * rows})
    print(len(shardline.tokenize(data, tokenizer, max_length=5, num_proc=2)[-1]["input_ids"]), flush=True)

run(tokenizer, 100)
print("numba" in sys.modules, flush=True)
shardline.tokenization.engines.KERNEL_WORTH_BYTES = 0
both = tokenizer, transformers.ByT5Tokenizer()
daemon = multiprocess.Process(target=lambda: [run(each, 4) for each in both], daemon=True)
daemon.start()
daemon.join()
"""


def test_small_data_starts_no_numba_and_neither_a_main_guard_nor_children_are_needed(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT, encoding="utf-8")
    done = subprocess.run([sys.executable, script, DISTILBERT], capture_output=True, text=True)
    assert done.stdout.split() == ["started", "5", "False", "5", "5"], done.stderr
