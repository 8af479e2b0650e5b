"""A pytest plugin that spares the tests work which none of them can observe.

It acts only in the tests' own process, so a command or a task that a test starts still does it all.
"""

import gc
import os
import shutil
from functools import cache, lru_cache
from pathlib import Path

import pytest

_SHARED_IN_CACHE = ("compiled", "tables", "tests", "tokenizers")


def pytest_configure():
    gc.set_threshold(200_000)  # or the collector keeps walking all that torch, TensorFlow and Airflow define


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish():
    gc.freeze()  # spares the collections at exit


@pytest.fixture(scope="session", autouse=True)
def _own_shard_cache(tmp_path_factory):
    """Kernels, tables and tokenizers are kept from run to run. Shards are not, since each load looks them all over."""
    kept, own = Path(os.environ["SHARDLINE_CACHE"]), tmp_path_factory.mktemp("cache")
    if (kept / _SHARED_IN_CACHE[0]).is_symlink():  # a test started this pytest, as one of the ranks that share a cache
        yield None
        return
    for name in _SHARED_IN_CACHE:
        (kept / name).mkdir(parents=True, exist_ok=True)
        (own / name).symlink_to((kept / name).absolute())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHARDLINE_CACHE", str(own))
        yield own


@pytest.fixture(scope="module", autouse=True)
def _no_shards_of_earlier_files(_own_shard_cache):
    if _own_shard_cache:
        shutil.rmtree(_own_shard_cache / "shards", ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk_or_the_hub():
    import huggingface_hub

    download, found = huggingface_hub.snapshot_download, {}

    def download_once(*arguments, **options):
        if (key := repr((arguments, options))) not in found:
            found[key] = download(*arguments, **options)
        return found[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        patch.setattr(huggingface_hub, "snapshot_download", download_once)
        yield


@cache
def _memoized_parsers():
    from tokenizers import Tokenizer

    from shardline.tokenization.reference import Reference

    initialize = Reference.__init__

    @lru_cache(8)
    def state(*arguments, **options):
        initialize(reference := object.__new__(Reference), *arguments, **options)
        return vars(reference)

    return [
        (Reference, "__init__", lambda self, *arguments, **options: vars(self).update(state(*arguments, **options))),
        (Tokenizer, "from_buffer", staticmethod(lru_cache(4)(Tokenizer.from_buffer))),
    ]


@pytest.fixture(scope="module", autouse=True)
def _each_tokenizer_parsed_once(request):
    """Parsing a vocabulary is half of a small build. The tests of tokenizing may change what they parse."""
    with pytest.MonkeyPatch.context() as patch:
        for replacement in () if request.path.parent.name == "tokenization" else _memoized_parsers():
            patch.setattr(*replacement)
        yield
