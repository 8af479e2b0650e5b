import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from shardline.kinds.chat.dialogue import CHAT_FRAMING
from shardline.tokenization.engines import GPU_WORTH_BYTES_PER_CORE, choose_engine
from shardline.tokenization.kernels.word_cache import empty_cache
from shardline.tokenization.reference import Framing, Reference
from tests.support.project import DISTILBERT, make_rows
from tests.tokenization.held_to_reference import definition_of, engine_for


@pytest.mark.slow
def test_the_kernels_and_the_pool_under_the_simulator():
    command = [sys.executable, "-m", "pytest", "-q", "--no-header", Path(__file__).with_name("simulated_gpu.py")]
    done = subprocess.run(command, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


@pytest.mark.slow
def test_the_kernel_compiles_to_ptx(monkeypatch):
    from numba import cuda
    from numba.cuda.typing.typeof import typeof

    from shardline.tokenization.gpu import encode_pieces

    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    text, longs, ids = np.zeros(8, np.uint8), np.zeros(8, np.int64), np.zeros(8, np.int32)
    arguments = text, longs, longs, 1, 1, engine_for(definition_of(DISTILBERT)).tables, empty_cache()
    arguments += longs, np.zeros(8), ids, ids
    ptx, _ = cuda.compile_ptx(encode_pieces, tuple(map(typeof, arguments)), cc=(9, 0))
    assert ".target sm_90" in ptx
    assert "atom.global.add" in ptx


@pytest.mark.parametrize(
    ("device", "framing", "cores", "chosen"),
    [
        ("auto", Framing(), 4, "cuda"),
        ("auto", Framing(), 5, "cpu"),
        ("auto", CHAT_FRAMING, 4, "cpu"),
        ("cuda", CHAT_FRAMING, 5, "cuda"),
        ("cpu", Framing(), 4, "cpu"),
    ],
)
def test_auto_takes_a_gpu_only_where_the_kernel_is_much_of_the_work(monkeypatch, device, framing, cores, chosen):
    monkeypatch.setattr("shardline.tokenization.gpu.visible_gpus", lambda: 1)
    definition = definition_of(DISTILBERT)
    engine = choose_engine(definition, Reference(definition, framing), device, 4 * GPU_WORTH_BYTES_PER_CORE, cores)
    assert engine.name == chosen


def test_cuda_with_no_gpu_is_an_error(project):
    project.write("a.csv", make_rows(20)).set(tokenizer={"device": "cuda"})
    done = project.command("build", project.spec_path(), env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 65
    assert "no GPU can be used here" in done.stderr


def test_kernels_and_engines_import_little():
    code = "import sys; from shardline.tokenization import encoder, engines, gpu, tables; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "datasets", "pandas", "transformers", "airflow", "boto3"} & set(imported)
