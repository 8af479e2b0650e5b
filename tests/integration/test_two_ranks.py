import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import BIN, ROOT, Project, make_rows, write_chats
from tests.support.servers import free_port


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")
    for name, balance in [("tickets", {}), ("resampled", {"resample": "over"})]:
        project = Project(folder / name).set(
            balance=balance, split={"ratios": {"train": 0.7, "validation": 0.1, "test": 0.2}}
        )
        for day, rows in enumerate([60, 12, 20, 11, 7], 1):
            project.write_day(day, make_rows(rows, day))
        project.build()
    for name in ("chats", "packed"):
        write_chats(Project(folder / name), pack=name == "packed").build()
    return folder


def run(command, datasets):
    environment = os.environ | {"DATASETS": str(datasets), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment |= {"ACCELERATE_USE_CPU": "1", "CUDA_VISIBLE_DEVICES": ""}
    environment |= {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-9000:] + done.stderr[-3000:]


def test_trainer_trl_accelerate_and_a_plain_loop(datasets):
    launcher = [BIN / "torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    run([*launcher, "-m", "pytest", "-qx", "--no-header", Path(__file__).with_name("on_two_ranks.py")], datasets)


def test_lightning(datasets):
    run([sys.executable, Path(__file__).with_name("under_lightning.py")], datasets)
