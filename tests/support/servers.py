"""Real servers on loopback, each for as long as its `with` block."""

import json
import os
import random
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import boto3
import psutil
from botocore.config import Config

from tests.support.project import BIN, ROOT


def free_port():
    """Below the ephemeral range even after SeaweedFS adds 10,000 for its second port."""
    while True:
        port = random.SystemRandom().randrange(12_000, 22_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + 10_000)).close()
            return port


def wait_for(condition, what, seconds=180):
    """The first true value of `condition`. Errors count as not yet."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if last := condition():
                return last
        except Exception as error:
            last = error
        time.sleep(0.25)
    raise TimeoutError(f"Waited {seconds} s for {what}; last saw {last!r}")


def listening(port):
    socket.create_connection(("127.0.0.1", port), 1).close()
    return True


def program(name):
    found = shutil.which(name, path=f"{ROOT / '.services/bin'}{os.pathsep}{os.environ['PATH']}")
    assert found, f"{name} is not installed; scripts/install-services does that"
    return found


@contextmanager
def running(command, log_path, **options):
    with open(log_path, "ab") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(process.pid)
            for each in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


@contextmanager
def moto(folder):
    port = free_port()
    with running([BIN / "moto_server", "-H", "127.0.0.1", "-p", port], folder / "moto.log"):
        wait_for(lambda: listening(port), "moto")
        yield f"http://127.0.0.1:{port}"


@contextmanager
def seaweedfs(folder):
    keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    command = [
        *(program("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=1000"),
        *("-s3", "-s3.port.iceberg=0", f"-s3.config={folder / 's3.json'}"),
        *(f"-{part}.port={port}" for part, port in ports.items()),
    ]
    with running(command, folder / "weed.log", cwd=folder):
        endpoint = f"http://127.0.0.1:{ports['s3']}"
        client = boto3.client("s3", endpoint_url=endpoint, config=Config(retries={"total_max_attempts": 1}))
        wait_for(lambda: client.create_bucket(Bucket="ready"), "SeaweedFS")
        wait_for(lambda: client.put_object(Bucket="ready", Key="ready", Body=b"yes"), "SeaweedFS to take a write")
        yield endpoint
