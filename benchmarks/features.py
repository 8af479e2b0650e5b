"""Times a build of every feature, and every command on a dataset, from nothing but the machine's cache.

    python -m benchmarks.features CORPUS [--through cli|python|dag] [--s3] [--only REGEX] [--rounds N]

CORPUS is daily folders of JSONL with `text` and `label`, as corpus.py writes. `--s3` starts SeaweedFS and keeps input
and output there. `dag` starts `airflow standalone`, and times a run from when it is queued.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import boto3

from benchmarks.feature_cases import CASES, ONE_FILE, SAVERS, Case
from benchmarks.turns import time_process
from shardline.machine import cache_root
from shardline.storage import open_store
from tests.support import servers
from tests.support.airflow_home import AirflowHome

SHARDLINE = str(Path(sys.executable).with_name("shardline"))
COMMANDS = {
    "build, unchanged": "build {spec}",
    "init": "init {source} --output {new}",
    **{name: f"{name} {{spec}}" for name in ("plan", "preview", "doctor")},
    **{name: f"{name} {{uri}}" for name in ("versions", "show", "diff", "verify", "pin", "gc")},
    "show --rejects": "show {uri} --rejects",
    "export": "export {uri} {new}",
    "rollback": "rollback {uri} {version}",
}
CALLS = {
    "open_version": "shardline.open_version(uri).class_weights()",
    "load": "shardline.load(uri)['train'][-1]",
    "load, first streamed row": "next(iter(shardline.load(uri, split='train', streaming=True)))",
    "Loader, one epoch": "sum(1 for _ in shardline.Loader(uri, batch_size=256))",
}


def empty(uri: str) -> None:
    store = open_store(uri)
    store.delete([entry.key for entry in store.list()])


class Bench:
    def __init__(self, corpus: Path, folder: Path, root: str, airflow: AirflowHome | None) -> None:
        self.corpus, self.folder, self.root, self.airflow = corpus, folder, root, airflow
        self.source, self._saved = f"{root}/raw", ""

    def _save_input(self, saver: str) -> None:
        if saver == self._saved:
            return
        empty(self.source)
        store, parts, self._saved = open_store(self.source), sorted(self.corpus.glob("dt=*/*.jsonl")), saver
        if saver == ONE_FILE:
            store.write("all.jsonl", *map(Path.read_bytes, parts), durable=False)
        with ThreadPoolExecutor(4) as pool:
            for part in parts if saver != ONE_FILE else ():
                files = [(f"{part.parent.name}/{name}", data) for name, data in SAVERS[saver](part.read_bytes())]
                list(pool.map(lambda file: store.write(*file, durable=False), files))
        os.sync()

    def new_spec(self, case: Case) -> tuple[Path, str]:
        """A spec whose dataset does not exist yet, and that dataset's URI."""
        self._save_input(case.input)
        empty(f"{self.root}/out")
        name = f"timed_{uuid.uuid4().hex[:8]}"
        sections = {
            "source": {"uri": self.source if case.input == ONE_FILE else f"{self.source}/dt={{date}}"},
            "task": {"kind": "classification"},
            "tokenizer": {"name": "distilbert/distilbert-base-uncased", "max_length": 128},
            "gates": {"max_truncated": 1, "max_unknown": 1},
            "output": {"uri": (uri := f"{self.root}/out/{name}")},
        }
        sections |= {key: sections.get(key, {}) | changes for key, changes in case.spec.items()}
        path = (self.airflow.specs if self.airflow else self.folder) / "timed.yaml"
        path.write_text(json.dumps({"name": name, "schedule": None, **sections}))
        return path, uri

    def cli(self, case: Case) -> float:
        return time_process([SHARDLINE, "build", str(self.new_spec(case)[0])]).seconds

    def python(self, case: Case) -> float:
        return time_call("shardline.build(uri)", str(self.new_spec(case)[0]))

    def dag(self, case: Case) -> float:
        assert self.airflow
        self.airflow.trigger(name := self.new_spec(case)[1].rpartition("/")[2])
        (run,) = self.airflow.finished_runs(name, seconds=3600)
        if run["state"] != "success":
            sys.exit(self.airflow.logs(name)[-2000:])
        return (datetime.fromisoformat(run["end_date"]) - datetime.fromisoformat(run["queued_at"])).total_seconds()

    def on_a_dataset(self, through: str) -> dict[str, Callable[[], float]]:
        spec, uri = self.new_spec(Case())
        time_process([SHARDLINE, "build", str(spec), "--date", min(self.corpus.glob("dt=*")).name[3:]])
        time_process([SHARDLINE, "build", str(spec)])
        if through == "python":
            return {name: lambda call=call: time_call(call, uri) for name, call in CALLS.items()}
        version = min(entry.key for entry in open_store(uri).list("versions/")).split("/")[1]

        def time_command(command: str) -> float:
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                names = {"spec": spec, "source": self.source, "uri": uri, "version": version, "new": f"{folder}/new"}
                return time_process([SHARDLINE, *(word.format(**names) for word in command.split())]).seconds

        return {name: lambda command=command: time_command(command) for name, command in COMMANDS.items()}


def time_call(call: str, uri: str) -> float:
    """In a new interpreter, imports included, with no shard in the machine's cache."""
    shutil.rmtree(cache_root() / "shards", ignore_errors=True)
    return time_process([sys.executable, "-c", f"import sys, shardline; uri = sys.argv[1]; {call}", uri]).seconds


def start_s3(stack: ExitStack, folder: Path) -> str:
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ |= {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_DEFAULT_REGION": "us-east-1"}
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["AWS_ENDPOINT_URL"] = stack.enter_context(servers.seaweedfs(folder))
    boto3.client("s3").create_bucket(Bucket="timed")
    return "s3://timed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--through", choices=["cli", "python", "dag"], default="cli")
    parser.add_argument("--s3", action="store_true")
    parser.add_argument("--only", default="", help="a pattern of names; `commands` stands for all that are no build")
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()

    os.environ["SHARDLINE_CACHE"] = str(cache_root() / "benchmark")  # since its shards are deleted

    def report(name: str, timed: Callable[[], float]) -> None:
        print(f"{name:26} {statistics.median(timed() for _ in range(arguments.rounds)):7.2f} s", flush=True)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        root = start_s3(stack, folder) if arguments.s3 else str(folder)
        airflow = AirflowHome(folder / "airflow") if arguments.through == "dag" else None
        if airflow:
            stack.enter_context(airflow.start("standalone"))
        bench = Bench(arguments.corpus, folder, root, airflow)
        for name, case in sorted(CASES.items(), key=lambda named: named[1].input):
            if re.search(arguments.only, name):
                report(name, lambda case=case: getattr(bench, arguments.through)(case))
        if not airflow and re.search(arguments.only, "commands"):
            for name, timed in bench.on_a_dataset(arguments.through).items():
                report(name, timed)


if __name__ == "__main__":
    main()
