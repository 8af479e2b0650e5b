import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import shardline
from shardline.jit import kernel
from shardline.machine import cached_folder
from tests.support.project import make_rows


def each_file(change):
    return lambda cache: [change(path) for path in list(cache.rglob("*")) if path.is_file() and not path.is_symlink()]


def flip_a_bit(path):
    if path.suffix in (".arrow", ".pickle", ".json"):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)


def block(cache):
    """Unlike permissions, this stops root from writing too."""
    shutil.rmtree(cache)
    cache.touch()


each_damage = pytest.mark.parametrize(
    "damage",
    [each_file(flip_a_bit), each_file(Path.unlink), each_file(lambda path: path.write_bytes(b"")), block],
    ids=["changed", "deleted", "emptied", "unwritable"],
)


@pytest.fixture
def use_new_cache(tmp_path, monkeypatch):
    def use():
        monkeypatch.setenv("SHARDLINE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        return tmp_path / "cache"

    return use


def fill(folder):
    (folder / "tokenizer.json").write_bytes(b"right")


@each_damage
def test_a_damaged_folder_is_written_again(use_new_cache, damage):
    cache = use_new_cache()
    cached_folder("tokenizers/a", fill)
    damage(cache)
    folder = cached_folder("tokenizers/a", fill)
    assert (folder / "tokenizer.json").read_bytes() == b"right"
    assert cached_folder("tokenizers/a", pytest.fail) == folder


def test_files_of_another_tokenizer_do_not_stay(use_new_cache):
    use_new_cache()
    folder = cached_folder("tokenizers/a", fill)
    (folder / "added_tokens.json").touch()
    assert not (cached_folder("tokenizers/a", fill) / "added_tokens.json").exists()
    other = cached_folder("tokenizers/b", lambda new: (new / "tokenizer.json").write_bytes(b"wrong"))
    shutil.copytree(other, folder, dirs_exist_ok=True)
    assert (cached_folder("tokenizers/a", fill) / "tokenizer.json").read_bytes() == b"right"


def test_a_stand_in_that_others_can_write_to_is_not_used(use_new_cache, tmp_path):
    use_new_cache().touch()
    (spare := tmp_path / f"shardline-{os.getuid()}").mkdir()
    spare.chmod(0o777)
    with pytest.raises(shardline.errors.TransientError, match="set SHARDLINE_CACHE"):
        cached_folder("tokenizers/a", fill)


def last(values):
    return values[-1]


@each_damage
def test_a_damaged_kernel_is_compiled_again(use_new_cache, damage):
    def result_and_cache_hits():
        compiled = kernel(last)
        return compiled(np.arange(4)), compiled.stats.cache_hits.total()

    cache = use_new_cache()
    assert result_and_cache_hits() == (3, 0)
    damage(cache)
    assert [result_and_cache_hits(), result_and_cache_hits()] == [(3, 0), (3, 1)]


@each_damage
def test_a_damaged_shard_is_fetched_again(project, use_new_cache, damage):
    project.write("a.csv", make_rows(200)).build()
    cache = use_new_cache()
    rows = project.rows()
    damage(cache)
    assert project.rows() == rows
