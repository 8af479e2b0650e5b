"""`make demo` in a new clone, as a newcomer runs it."""

import os
import re
import shutil
import subprocess

import pytest

import shardline
from tests.support.project import ROOT


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "a clone"
    listed = subprocess.check_output(["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).exists(), listed.decode().splitlines()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    stale = folder / ".venv/bin/python"
    stale.parent.mkdir(parents=True)
    stale.write_text("#!/bin/sh\necho 3.11\n")
    stale.chmod(0o755)
    (folder / ".venv/pyvenv.cfg").write_text("version = 3.11.7\n")
    yield folder
    shutil.rmtree(folder)


def make_demo(clone):
    unset = {"PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "MAKEFLAGS", "MAKELEVEL"}
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    done = subprocess.run(["make", "demo"], cwd=clone, env=environment, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert "Traceback" not in output
    assert len(output.splitlines()) < 60, output
    return done.returncode, output


def test_it_replaces_an_old_venv_and_shows_progress_the_dataset_and_its_report(clone):
    status, output = make_demo(clone)
    assert status == 0, output
    assert "in place of 3.11" in output
    assert re.search(r"(?s)plan: .*clean: .*tokenize: .*publish: .*rows kept +339", output), output
    assert shardline.open_version(clone / "output/support_tickets").id in output
    assert (clone / re.search(r"Report +(.*)", output)[1]).is_file()


def test_a_failure_gives_its_cause_and_points_to_the_log(clone):
    shutil.rmtree(clone / "include/sample/tickets")
    status, output = make_demo(clone)
    assert status
    assert "include/sample/tickets" in output
    assert "Traceback" in (clone / re.search("The full log is in (.*)", output)[1]).read_text()
