import json
import os
import subprocess
from itertools import islice

import psutil
import pytest

from tests.support.project import BIN, ROOT, Project, make_rows
from tests.support.servers import free_port


def test_a_job_of_two_ranks_is_killed_and_resumed_on_one(tmp_path, bucket):
    project = Project(tmp_path, f"{bucket}/raw", f"{bucket}/out")
    for day in (1, 2, 3):
        project.write_day(day, make_rows(400, day))
    project.build()

    def steps(ranks, checkpoint, kill_after=None):
        launcher = [
            BIN / "torchrun",
            f"--nproc-per-node={ranks}",
            "--master-addr=127.0.0.1",
            f"--master-port={free_port()}",
        ]
        command = [*launcher, ROOT / "examples/resumable_job.py", project.out, tmp_path / checkpoint]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        ) as job:
            lines = [job.stdout.readline()]
            processes = [*psutil.Process(job.pid).children(recursive=True), job]  # now, so that the kill is prompt
            lines += islice(job.stdout, kill_after)
            for process in processes if kill_after else ():
                process.kill()
            lines += job.stdout
        return {
            (step["epoch"], step["batch"]): step for step in map(json.loads, (x for x in lines if x.startswith("{")))
        }

    unbroken, before = steps(2, "unbroken.pt"), steps(2, "killed.pt", kill_after=10)
    project.write_day(4, make_rows(400, 4)).build()  # the resumed job must stay on its own version
    after = steps(1, "killed.pt")
    assert 5 < len(before) < len(unbroken)
    assert len(before.keys() & after.keys()) <= 1  # a step may have been logged but not saved
    assert list(before | after) == list(unbroken)
    for place, step in (before | after).items():
        assert (step["id_sum"], step["loss"]) == (
            unbroken[place]["id_sum"],
            pytest.approx(unbroken[place]["loss"], rel=1e-2),
        )
