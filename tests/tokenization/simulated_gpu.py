"""Run by test_gpu.py under Numba's CUDA simulator, which has to be switched on before Numba is imported."""

import pytest
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st

import shardline
from shardline.errors import SpecError
from shardline.tokenization import gpu
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.gpu import GpuEngine
from shardline.tokenization.reference import Framing, Reference
from shardline.tokenization.tables import tables_for
from tests.support.project import DISTILBERT, Project, auto_tokenizer, make_rows
from tests.tokenization.held_to_reference import assert_exact, definition_of, encoder_for, every_code_point, texts

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")
each_family = pytest.mark.parametrize(
    "name",
    [
        DISTILBERT,
        "answerdotai/ModernBERT-base",
        "google-t5/t5-small",
        "Llama 3 style",
        "o200k style",
        "DeepSeek style",
        "Llama 2 style",
        "Mistral style",
    ],
)
ROWS = [row["text"] for row in make_rows(40)]


@each_family
@settings(max_examples=10)
@given(rows=st.lists(texts, min_size=8, max_size=16), max_length=st.sampled_from([None, 9]))
def test_ids_equal_the_reference(name, rows, max_length):
    assert_exact(encoder_for(definition_of(name), Framing(max_length=max_length), GpuEngine), rows)


@each_family
def test_a_sample_of_code_points(name):
    assert_exact(encoder_for(definition_of(name), None, GpuEngine), every_code_point("a{}b {}", step=997))


@each_family
def test_long_rows_and_pairs_are_cut_safely(name):
    long = [" ".join(ROWS), "", "Москва  и 東京 " * 60, "x" * 700, "a[unused1] b. cZ d" * 70]
    assert_exact(encoder_for(definition_of(name), None, GpuEngine), long)
    assert_exact(encoder_for(definition_of(name), Framing(2, 400, token_types=True), GpuEngine), long, long[::-1])


def new_encoder():
    definition = definition_of(DISTILBERT)
    engine = GpuEngine(tables_for(definition, False))
    return engine, Encoder(Reference(definition, Framing()), engine)


def test_every_gpu_takes_batches_from_the_queue(monkeypatch):
    selected = set()
    monkeypatch.setattr(gpu, "visible_gpus", lambda: 2)
    monkeypatch.setattr(gpu, "select_device", selected.add)
    engine, encoder = new_encoder()
    engine.batch_bytes = 300
    assert_exact(encoder, ROWS)
    assert selected == {0, 1}


def test_running_out_of_memory_halves_the_batch(monkeypatch):
    def small_memory(count, dtype, allocate=gpu.device_array):
        if count > 5000:
            raise RuntimeError("CUDA_ERROR_OUT_OF_MEMORY")
        return allocate(count, dtype)

    monkeypatch.setattr(gpu, "device_array", small_memory)
    engine, encoder = new_encoder()
    assert_exact(encoder, ROWS)
    assert engine.batch_bytes < len("".join(ROWS)) / 2


def test_shards_are_the_same_on_either_device(tmp_path, with_kernels, monkeypatch):
    def build(name, device):
        project = Project(tmp_path / name).set(tokenizer={"device": device, "num_proc": 2})
        summary = project.write_day(1, make_rows(30, 1)).write_day(2, make_rows(30, 2)).build()
        assert project.version().manifest.engines == summary.engines
        return summary.engines, project.shards()

    engines, shards = build("small", "auto")
    assert engines == {"cpu": 60}
    assert build("asked", "cuda") == ({"cuda": 60}, shards)
    monkeypatch.setattr("shardline.tokenization.engines.GPU_WORTH_BYTES_PER_CORE", 1)
    assert build("large", "auto") == ({"cuda": 60}, shards)


def test_cuda_with_no_kernel_is_an_error(project):
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(DISTILBERT, truncation_side="left").save_pretrained(project.folder / "left")
    with pytest.raises(SpecError, match="no kernel fits this tokenizer: it truncates on the left"):
        project.write("a.csv", make_rows(20)).set(tokenizer={"name": "left", "device": "cuda"}).build()


def test_the_tokenize_function_on_a_gpu(caplog):
    caplog.set_level("INFO", "shardline")
    got = shardline.tokenize(Dataset.from_dict({"text": ROWS}), auto_tokenizer(), device="cuda")
    assert got[:]["input_ids"] == auto_tokenizer()(ROWS)["input_ids"]
    assert "{'cuda': 40}" in caplog.text
