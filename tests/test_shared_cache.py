"""New machines take kernels, tables and tokenizers from the dataset's storage, if a worker has signed them."""

import os
import shutil
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from shardline import machine
from shardline.artifacts.shared_cache import SECRET, sharing_cache
from shardline.catalog.garbage import collect_garbage
from shardline.errors import SpecError
from shardline.jit import kernel
from shardline.machine import cached_folder
from shardline.runners import local
from shardline.spec.airflow import Retention
from shardline.storage import open_store
from shardline.workers import run_all
from tests.support.project import make_rows


@pytest.fixture
def new_machine(tmp_path, monkeypatch):
    numbers = count()
    monkeypatch.setenv(SECRET, "s" * 32)
    return lambda: monkeypatch.setenv("SHARDLINE_CACHE", str(tmp_path / f"machine-{next(numbers)}"))


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path / "dataset"))


@pytest.fixture
def on_new_machine(new_machine, store):
    """What an entry holds on a new machine, which would itself make it as `own`."""

    def content(own, name="tables/a"):
        def fill(folder):
            (folder / "inner").mkdir()
            (folder / "inner/file").write_bytes(own)

        new_machine()
        with sharing_cache(store):
            return (cached_folder(name, fill) / "inner/file").read_bytes()

    return content


def first(values):
    return values[0]


def test_a_new_machine_compiles_nothing(new_machine, store):
    def result_and_cache_hits():
        new_machine()
        with sharing_cache(store):
            compiled = kernel(first)
            return compiled(np.arange(7, 9)), compiled.stats.cache_hits.total()

    assert [result_and_cache_hits(), result_and_cache_hits()] == [(7, 0), (7, 1)]


@pytest.mark.parametrize("place", [0, 31, 32, 100, -1])
def test_a_changed_entry_is_made_again(on_new_machine, store, caplog, place):
    on_new_machine(b"first")
    (entry,) = store.list()
    data = bytearray(store.read(entry.key))
    data[place] ^= 1
    store.write(entry.key, bytes(data))
    assert [on_new_machine(b"second"), on_new_machine(b"third")] == [b"second", b"second"]
    assert "not written by a worker" in caplog.text


@pytest.mark.parametrize(("name", "secret"), [("tables/other", "s" * 32), ("tables/a", "t" * 32)])
def test_an_entry_of_another_name_or_secret_is_not_used(on_new_machine, store, monkeypatch, name, secret):
    on_new_machine(b"first")
    (entry,) = store.list()
    with monkeypatch.context() as patch:
        patch.setenv(SECRET, secret)
        on_new_machine(b"other", name)
    (other,) = set(store.list()) - {entry}
    store.write(entry.key, store.read(other.key))
    assert on_new_machine(b"second") == b"second"


def test_nothing_is_shared_without_a_good_secret(on_new_machine, store, monkeypatch):
    on_new_machine(b"first")
    before = list(store.list())
    monkeypatch.delenv(SECRET)
    assert on_new_machine(b"second") == b"second"
    assert list(store.list()) == before
    monkeypatch.setenv(SECRET, "password")
    with pytest.raises(SpecError, match="fewer than 32"):
        on_new_machine(b"third")


def test_what_belongs_to_one_machine_stays_there(on_new_machine, store):
    on_new_machine(b"first", "jobs/a")
    assert list(store.list()) == []


def test_storage_that_fails_costs_only_time(on_new_machine, store):
    Path(store.root).touch()
    assert on_new_machine(b"first") == b"first"


def test_a_build_shares_and_gc_leaves_that(project, monkeypatch):
    def plan(*arguments, plan=local.plan):
        cached_folder(name, lambda folder: (folder / "file").touch())
        return plan(*arguments)

    name = f"tables/{os.urandom(8).hex()}"
    monkeypatch.setenv(SECRET, "s" * 32)
    monkeypatch.setattr(local, "plan", plan)
    store = open_store(project.write("a.csv", make_rows(200)).build().uri)
    collect_garbage(store, Retention())
    shutil.rmtree(cached_folder(name, pytest.fail))
    with sharing_cache(store):
        shutil.rmtree(cached_folder(name, pytest.fail))


def make_slowly(_):
    def fill(folder):
        with (machine.cache_root() / "attempts").open("a", encoding="utf-8") as attempts:
            attempts.write("x")
        time.sleep(0.2)
        (folder / "maker").write_text(str(os.getpid()), encoding="utf-8")

    return (cached_folder("tables/a", fill) / "maker").read_text(encoding="utf-8")


def test_one_worker_makes_what_several_want(new_machine):
    new_machine()
    assert len({maker for _, maker in run_all(make_slowly, range(3), 3)}) == 1
    assert (machine.cache_root() / "attempts").read_text(encoding="utf-8") == "x"


def test_a_kernel_that_fails_to_compile_keeps_no_one_waiting(new_machine):
    new_machine()
    with pytest.raises(Exception, match="absent"):
        kernel(lambda values: values.absent)(np.arange(2))
    assert list((machine.cache_root() / "compiled").iterdir()) == []
