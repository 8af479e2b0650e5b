"""Real servers on loopback, each for as long as its `with` block."""

import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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


def wait_for(condition, what, seconds=180, every=0.25):
    """The first true value of `condition`. Errors count as not yet."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if last := condition():
                return last
        except Exception as error:
            last = error
        time.sleep(every)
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


@contextmanager
def postgres(log_folder):
    port, owner = free_port(), {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as data:
        if owner:
            shutil.chown(data, **owner)
        setup = [program("initdb"), "--pgdata", data, "--username=airflow", "--auth=trust", "--encoding=UTF8"]
        subprocess.run(setup, check=True, capture_output=True, cwd=data, **owner)
        command = [program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", data, "-F"]
        with running(command, log_folder / "postgres.log", cwd=data, **owner):
            ready = [program("pg_isready"), "--quiet", "--host=127.0.0.1", f"--port={port}"]
            wait_for(lambda: subprocess.run(ready).returncode == 0, "Postgres")
            yield f"postgresql+psycopg://airflow@127.0.0.1:{port}/postgres"


@contextmanager
def redis(folder):
    port = free_port()
    with running([program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""], folder / "redis.log"):
        wait_for(lambda: listening(port), "Redis")
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def proxy(endpoint, interfere=lambda method, path: None):
    """Passes requests on to a test server and lists them.

    `interfere` may answer "refuse", "lose the reply", or a status and a body to send instead.
    """

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append((self.command, self.path))
            if (fault := interfere(self.command, self.path)) == "refuse":
                return self.send_error(503)
            if isinstance(fault, tuple):
                self.send_response_only(fault[0])
                self.send_header("Content-Length", str(len(fault[1])))
                self.send_header("Connection", "close")
                self.end_headers()
                return self.wfile.write(fault[1].encode())
            with closing(HTTPConnection(endpoint.removeprefix("http://"))) as server:
                server.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
                reply = server.getresponse()
                content = reply.read()
            if fault != "lose the reply":
                self.send_response_only(reply.status)
                for header in reply.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)
            self.close_connection = True
            return None

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay
        protocol_version = "HTTP/1.1"

        def log_message(self, *_):
            pass

    requests = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
