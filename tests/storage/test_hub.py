"""The real client against a stand-in for the Hub, for the answers that a public model does not give."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "a" * 40
REVISIONS = {"main", "refs%2Fconvert%2Fparquet", "new%2Fdata", COMMIT}
# In a process of its own, since the client reads HF_ENDPOINT as it is imported.
READ = """
import json, sys, time
from shardline.errors import ShardlineError
from shardline.storage import open_source
from shardline.storage.listing import list_source

def read(uri):
    try:
        (found,) = list_source(uri).files
        with open_source(found.root).open(found.entry) as file:
            return file.read().decode()
    except ShardlineError as error:
        return type(error).__name__

time.sleep = lambda seconds: None
print(json.dumps({uri: read(f"hf://datasets/{uri}") for uri in sys.argv[1:]}))
"""
EXPECTED = {
    "us/fine/data": "rows",
    "us/fine@refs/convert/parquet": "rows",
    "us/fine@refs/convert/parquet/data/*.csv": "rows",
    "us/fine@new%2Fdata/data/a.csv": "rows",
    "us/fine@absent/data": "AccessError",
    "us/forbidden/data": "AccessError",
    "us/sizeless/data": "AccessError",
    "us/not a name/data": "AccessError",
    "us": "AccessError",
    "us/down-after-listing/data": "TransientError",
}


class Hub(BaseHTTPRequestHandler):
    def answer(self):
        _, _, _, name, _, revision, *_ = self.path.partition("?")[0].removeprefix("/api").split("/")
        listing = [{"type": "file", "path": "data/a.csv", "size": 4, "oid": "b" * 40}]
        body = json.dumps(listing).encode() if self.path.startswith("/api") else b"rows"
        down = name == "down-after-listing" and revision == COMMIT
        status = 403 if name == "forbidden" else 503 if down else 200 if revision in REVISIONS else 404
        body = body if status == 200 else b'{"error": "no"}'
        self.send_response(status)
        self.send_header("ETag", f'"{"b" * 40}"')
        self.send_header("X-Repo-Commit", COMMIT)
        if name != "sizeless":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD = answer

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home = tmp_path_factory.mktemp("hub")
        settings = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        try:
            return json.loads(subprocess.check_output([sys.executable, "-c", READ, *EXPECTED], env=settings))
        finally:
            server.shutdown()


@pytest.mark.parametrize(("uri", "expected"), EXPECTED.items())
def test_revisions_and_faults(outcomes, uri, expected):
    assert outcomes[uri] == expected
