import pytest
import torch
from accelerate.state import AcceleratorState

from shardline.training import shard_cache
from tests.support.project import Project, make_rows
from tests.training.shapes import SHAPES, TAGS, write_version


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, tiny models spend most of their time waiting for a second one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def own_shard_cache(tmp_path_factory, monkeypatch):
    """Each load looks through the whole cache, and the shared one grows with every run of the tests."""
    root = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(shard_cache, "in_cache", lambda use: use(root))


@pytest.fixture(autouse=True)
def no_job_left_behind():
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    """A version in each of the `SHAPES`, by name."""
    project = Project(tmp_path_factory.mktemp("shapes")).write("a.jsonl", make_rows(20))
    base = project.version(project.set(task={"labels": TAGS}).build().version)
    return {name: write_version(base, name) for name in SHAPES}
