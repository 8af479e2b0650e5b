"""Shardline among other processes, signals and locales."""

import ast
import multiprocessing
import os
import signal
import socket
import subprocess
import time

import pytest

from shardline.workers import run_all
from tests.support.project import BIN, ROOT, make_rows, pairs_of


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_failure_ends_the_workers_and_no_other_child():
    before = set(multiprocessing.active_children())
    results = run_all(time.sleep, [0, 600, 600], 2)
    next(results)
    workers = set(multiprocessing.active_children()) - before
    (other := multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))).start()
    try:
        with pytest.raises(ValueError, match="fail"):
            results.throw(ValueError("fail"))
        for worker in workers:
            worker.join()
        assert (len(workers), other.is_alive()) == (2, True)
    finally:
        other.kill()


def test_ctrl_c_ends_a_build_whose_storage_hangs(project):
    project.write("a.csv", make_rows(20)).set(output={"uri": "s3://out/example"})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        environment = os.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        build = subprocess.Popen(
            [BIN / "shardline", "build", project.spec_path()],
            env=environment,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )
        try:
            with silent.accept()[0]:
                build.send_signal(signal.SIGINT)
                assert (b"Traceback" in build.communicate(timeout=50)[1], build.returncode) == (False, 130)
        finally:
            build.kill()


def test_the_package_names_every_encoding():
    """The linter sees only calls on what it can tell is a path."""
    unnamed = [
        f"{path}:{call.lineno}"
        for path in (ROOT / "include").rglob("*.py")
        for call in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(call, ast.Call)
        and getattr(call.func, "attr", None) in ("read_text", "write_text")
        and "encoding" not in [keyword.arg for keyword in call.keywords]
    ]
    assert unnamed == []


def test_an_ascii_locale_changes_nothing(project):
    rows = make_rows(100, labels=["née", "東京"])
    project.write("café.csv", rows).set(clean={"drop_pattern": "ß"})
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    project.command("build", project.spec_path(), env=ascii_only, check=True)
    assert project.pairs() == pairs_of(rows)
    assert project.build().unchanged
