"""Compiled code and tables are made again when anything in them changes, and only then."""

import os
import shutil
import subprocess
import sys
from collections import namedtuple
from enum import IntEnum
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import pytest

import shardline
from shardline.jit import code_key, kernel, step
from shardline.tokenization import tables
from shardline.tokenization.kernels import layout
from shardline.tokenization.tables import common, merging

KERNEL = """
from shardline.jit import kernel
from shardline.elsewhere import values
from shardline.elsewhere.steps import doubled

@kernel
def total(first):
    return first + doubled() + values.ADDED
"""
RUN = """
from shardline.example import total
from shardline.jit import code_key
from shardline.tokenization import cpu, tables
print(total(1), total.stats.cache_hits.total(), code_key(cpu._encode_texts, tables._write_tables))
"""


def test_editing_a_constant_in_another_package_compiles_the_kernel_again(tmp_path):
    copy = shutil.copytree(Path(shardline.__file__).parent, tmp_path / "shardline")
    (other := copy / "elsewhere").mkdir()
    (copy / "example.py").write_text(KERNEL, encoding="utf-8")
    steps = "from shardline.jit import step\nfrom .values import BASE\n@step\ndef doubled():\n    return 2 * BASE"
    (other / "steps.py").write_text(steps, encoding="utf-8")

    def run(values):
        (other / "values.py").write_text(values, encoding="utf-8")
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "SHARDLINE_CACHE": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", RUN], env=environment, text=True).split()

    *first, key = run("BASE, ADDED = 10, 100")
    assert first == ["121", "0"]
    for path in copy / "example.py", copy / "tokenization/kernels/row.py":
        path.write_text("# a comment\n" + path.read_text(encoding="utf-8") + "\nUNUSED = 1\n", encoding="utf-8")
    assert run("BASE, ADDED, UNUSED = 10, 100, 5") == ["121", "1", key]
    assert run("BASE, ADDED = 20, 100") == ["141", "0", key]


def reading(value, expression="VALUE"):
    return eval(f"lambda: [{expression} for _ in 'a']", {"VALUE": value})


def module_with(**values):
    vars(module := ModuleType("example")).update(values)
    return module


@pytest.mark.parametrize(
    "make",
    [
        reading,
        lambda number: reading((1, True)[number]),
        lambda number: reading(np.arange(5000) == 2500 + number),
        lambda number: reading((numba.int32, numba.int64)[number]),
        lambda number: reading((np.int32, np.int64)[number]),
        lambda number: reading(module_with(inner=module_with(SIZE=number)), "VALUE.inner.SIZE"),
        lambda number: reading(IntEnum("Fate", {"KEPT": number}), "VALUE.KEPT"),
        lambda number: reading(namedtuple("Pair", ["a b", "b a"][number])),
        lambda number: reading(namedtuple("Pair", "a b", defaults=[number])),
        lambda number: reading(step(reading(number))),
        lambda number: reading(kernel(reading(number))),
        lambda number: reading(None, f"{number} + 1000"),
        lambda number: lambda: number,
        lambda number: lambda size=number: size,
    ],
)
def test_the_key_follows_all_that_a_function_names(make):
    assert code_key(make(0)) == code_key(make(0)) != code_key(make(1))


@pytest.fixture
def new_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDLINE_CACHE", str(tmp_path))


def second(values):
    return values[1]


def test_bounds_checks_get_code_of_their_own(new_cache, monkeypatch):
    values = np.arange(2)[:1]
    assert kernel(second)(values) == 1
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        kernel(second)(values)


Pair = namedtuple("Pair", "a b")


def field_a(pair):
    return pair.a


def test_an_argument_whose_fields_moved_gets_code_of_its_own(new_cache, monkeypatch):
    assert kernel(field_a)(Pair(1, 2)) == 1
    kind = numba.typeof(namedtuple("Pair", "b a")(1, 2))
    compiled = kernel(field_a)
    compiled.compile((kind,))
    assert compiled.stats.cache_hits.total() == 0


def test_kernels_count_no_references(new_cache):
    """By an option that is private to Numba."""
    with pytest.raises(Exception, match="NRT"):
        kernel(lambda: np.empty(1))()


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (layout, "GOLDEN", np.int64(3)),
        (merging, "NUMBER_BITS", 1),
        (common, "FIRST_NODE", 9),
        (tables.tokenizers, "__version__", "9"),
    ],
)
def test_tables_follow_all_that_makes_them(monkeypatch, module, name, value):
    folders = []
    monkeypatch.setattr(tables, "cached_folder", lambda name, fill: folders.append(name) or Path("absent"))
    for _ in range(2):
        with pytest.raises(FileNotFoundError):
            tables.tables_for("{}", False)
        monkeypatch.setattr(module, name, value)
    assert folders[0] != folders[1]
