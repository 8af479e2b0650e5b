import errno
import shutil
from collections import Counter
from itertools import count

import pytest

from shardline.catalog.verifying import problems_of
from shardline.catalog.version import version_ids
from shardline.errors import TransientError
from shardline.storage import open_store
from shardline.storage.local import LocalStore
from tests.support import servers
from tests.support.project import Project, make_rows


class Stopped(BaseException):
    pass


def two_nights(project):
    """The first is published. The second brings a new label, a correction and a bad record."""
    project.write_day(1, make_rows(40, 1)).build()
    correction = make_rows(40, 1)[0] | {"label": "new"}
    return project.write_day(2, [*make_rows(40, 2, ["good", "new"]), correction, {"text": "no label"}])


def assert_every_version_is_whole(project):
    for version in ["latest", *version_ids(open_store(project.out))]:
        assert not list(problems_of(project.version(version)))


@pytest.mark.parametrize("fault", ["before", "after", "full disk"])
@pytest.mark.slow
def test_a_build_stopped_at_any_write_leaves_whole_versions_and_resumes(project, monkeypatch, fault):
    shutil.copytree(two_nights(project).out, first_night := project.folder / "first night")
    expected = project.build().version, project.shards()
    write, expected_error = LocalStore.write, TransientError if fault == "full disk" else Stopped

    def fail_to_write(file):
        raise OSError(errno.ENOSPC, "No space left on device")

    for stop_at in count():
        writes = count()

        def faulty_write(store, key, *parts, durable=True, stop_at=stop_at, writes=writes):
            if next(writes) != stop_at:
                return write(store, key, *parts, durable=durable)
            if fault == "full disk":
                with monkeypatch.context() as patch:
                    patch.setattr("os.fsync", fail_to_write)
                    write(store, key, b"".join(parts)[:-1])
            if fault == "after":
                write(store, key, *parts, durable=durable)
            raise Stopped

        shutil.rmtree(project.out)
        shutil.copytree(first_night, project.out)
        with monkeypatch.context() as patch:
            patch.setattr(LocalStore, "write", faulty_write)
            try:
                project.build()
                break
            except expected_error:
                pass
        assert_every_version_is_whole(project)
        assert (project.build().version, project.shards()) == expected
        assert_every_version_is_whole(project)
    assert stop_at > 15


@pytest.mark.parametrize("fault", ["refuse", "lose the reply"])
@pytest.mark.slow
def test_every_request_fails_once(tmp_path, bucket, s3_endpoint, monkeypatch, fault):
    clean, project = (two_nights(Project(tmp_path / n, f"{bucket}/{n}/raw", f"{bucket}/{n}/out")) for n in "ab")
    clean.build()
    tries = Counter()

    def every_other_try(*request):
        tries[request] += 1
        return fault if tries[request] % 2 else None

    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    with servers.proxy(s3_endpoint, every_other_try) as (endpoint, _), monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert project.build().moved_latest
    assert (project.shards(), project.version().labels) == (clean.shards(), clean.version().labels)
    assert_every_version_is_whole(project)


@pytest.mark.parametrize("lost", ["cache", "cache/rows", "cache/fingerprints", "cache/fates", "cache/memos", "shards"])
@pytest.mark.parametrize("damaged", [False, True])
def test_losing_cached_files_costs_only_time(tmp_path, lost, damaged):
    clean, project = two_nights(Project(tmp_path / "clean")), two_nights(Project(tmp_path / "other"))
    for path in (project.folder / "out" / lost).rglob("*"):
        if path.is_file():
            path.write_bytes(b"damaged") if damaged and lost != "shards" else path.unlink()
    clean.build()
    project.build()
    assert project.shards() == clean.shards()
    assert not list(problems_of(project.version()))
