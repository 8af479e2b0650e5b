"""Follows each page from top to bottom, as a reader would. docs/contributing.md has the conventions."""

import json
import os
import re
import shutil
import subprocess
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import boto3
import pytest
import yaml

from shardline.runners.local import build
from shardline.spec import load_spec
from tests.docs.pages import blocks
from tests.support.airflow_home import AirflowHome
from tests.support.project import BIN, ROOT, Project, make_rows

RUN_HERE = ("shardline ", "airflow pools ", "cd ", "cp ", "echo ", "mkdir ", "sed ")

# Every other command, and where it is exercised instead.
NOT_RUN_HERE = {
    "python3.14 -m venv .venv": "scripts/install does the same before the tests",
    ". .venv/bin/activate": "these tests put that folder's programs on PATH",
    "pip install --constraint constraints.txt --editable .": "scripts/install does the same, with more extras",
    "pip install .": "tests/integration/test_installing.py, by way of the wheel",
    "make lint": ".ci/run",
    "make test": ".ci/run",
    "make slow-tests": ".ci/run",
    "make integration": ".ci/run",
    "scripts/install-services": ".ci/run",
    "make demo": "tests/integration/test_demo.py",
    "make airflow": "tests/integration/test_standalone.py starts `airflow standalone`; the target itself is not run",
    'SHARDLINE_SPECS="$PWD" make -C ../.. airflow': "the same",
    "make .env": "tests/integration/test_compose.py runs its script",
    "docker compose up --build": "nowhere: tests/integration/test_compose.py only validates the file",
    "airflow celery worker --queues gpu --concurrency 1": "tests/integration/test_cluster.py",
}

# The pages that have a test of their own below.
PREPARED = {"README.md", "tutorial.md", "training.md", "cleaning.md", "airflow.md"}

PARSE_DAGS = """
import json, sys, types
try:
    import kubernetes.client.models
except ImportError:  # not a dependency: plain dictionaries stand in for its three classes
    models = types.SimpleNamespace(V1Container=dict, V1ResourceRequirements=dict, V1Pod=dict, V1PodSpec=dict)
    sys.modules["kubernetes.client"] = types.SimpleNamespace(models=models)
from airflow.dag_processing.dagbag import DagBag
bags = {path: DagBag(path) for path in sys.argv[1:]}
found = {path: [bag.import_errors, [dag.task_ids for dag in bag.dags.values()]] for path, bag in bags.items()}
print("\\nRESULT", json.dumps(found))
"""


def bare(line):
    return re.sub(r"\s+# .*", "", line)


def first_missing(output, expected):
    """The first expected line that does not follow the others in the output, if any."""
    printed = iter(" ".join(line.split()) for line in output.splitlines())
    for line in filter(str.strip, expected.splitlines()):
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        if line != "..." and not any(re.fullmatch(pattern, each) for each in printed):
            return line
    return None


class Reader:
    """One shell and one Python session, in the current folder."""

    def __init__(self, folder):
        self.last_folder = folder / "last-folder"
        self.airflow = AirflowHome(folder / "airflow")
        self.environment = self.airflow.environment
        self.environment["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        self.names = {}

    def follow(self, page):
        output = ""
        for block in blocks(page):
            if block.file_name:
                Path(block.file_name).write_text(block.text, encoding="utf-8")
            if block.language == "sh":
                output = self.shell(block.text, block.place)
            elif block.language == "python" and not block.is_dag:
                with redirect_stdout(StringIO()) as printed:
                    exec(compile("\n" * block.line + block.text, page, "exec"), self.names)
                output = printed.getvalue()
            elif block.language == "text":
                missing = first_missing(output, block.text)
                assert missing is None, f"{block.place} shows {missing!r}, but the output was:\n{output}"

    def shell(self, text, place):
        lines = [line for line in text.splitlines() if bare(line) not in NOT_RUN_HERE]
        assert all(line.startswith(RUN_HERE) for line in lines), f"{place} has a command that is in neither list"
        status = re.search(r"# exits with (\d+)$", text)
        if status:
            lines[-1] = f"status=0; {bare(lines[-1])} || status=$?; test $status = {status[1]}"
        script = "\n".join([*lines, f"pwd >'{self.last_folder}'"])
        done = subprocess.run(
            ["bash", "-eu", "-o", "pipefail", "-c", script],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert done.returncode == 0, f"{place}:\n{done.stdout}"
        os.chdir(self.last_folder.read_text().rstrip("\n"))
        return done.stdout


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """What the pages use of a clone, as the current folder."""
    for name in ("sample", "specs"):
        shutil.copytree(ROOT / "include" / name, tmp_path / "clone/include" / name)
    monkeypatch.chdir(tmp_path / "clone")
    return tmp_path / "clone"


@pytest.fixture
def reader(clone):
    return Reader(clone.parent)


def test_every_command_is_run_or_listed():
    commands = {bare(line) for block in blocks(language="sh") for line in block.text.splitlines()}
    assert {command for command in commands if not command.startswith(RUN_HERE)} == set(NOT_RUN_HERE)


def test_the_readme(clone, s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    s3, sample = boto3.client("s3"), clone / "include/sample"
    for bucket in ("raw", "datasets"):
        s3.create_bucket(Bucket=bucket)
    for path in sample.glob("tickets/*/*"):
        s3.upload_file(str(path), "raw", path.relative_to(sample).as_posix())
    (reader := Reader(clone.parent)).follow("README.md")
    assert (list(reader.names["dataset"]), len(reader.names["weights"])) == (["train", "validation", "test"], 4)


def test_the_tutorial(reader):
    reader.follow("tutorial.md")
    assert load_spec("tickets.yaml").airflow.wait_minutes == 0


def test_the_training_page(reader):
    build(load_spec("include/specs/support_tickets.yaml"))
    reader.follow("training.md")
    assert (len(reader.names["first"]), reader.names["resumed"].epoch) == (100, 1)
    assert reader.names["trainer"].state.epoch == 2


def test_the_cleaning_page(reader, clone):
    reader.follow("cleaning.md")
    rows = [row | {"sender": "customer@example.org"} for row in make_rows(20)]
    signed = [row | {"text": row["text"] + " Sent from my phone"} for row in rows]
    project = Project(clone).write("a.csv", [*signed, {"text": "Closed", "label": "good", "sender": "us@example.com"}])
    project.set(**yaml.safe_load(blocks("cleaning.md", "yaml")[0].text)).set(output={"keep": ["sender", "text"]})
    project.build()
    assert sorted(row["text"] for row in project.rows()) == sorted(row["text"] for row in rows)
    assert project.rejects() == [(22, "filter_hook")]


def test_the_airflow_page(reader):
    reader.airflow.migrate()
    reader.follow("airflow.md")


def test_airflow_parses_every_dag_file(reader, clone):
    paths = {clone / f"{block.page[:-3]}_{block.line}.py": block.text for block in blocks() if block.is_dag}
    for path, text in paths.items():
        path.write_text(text.replace("/opt/specs", str(clone / "include/specs")))
    done = subprocess.run(
        [BIN / "python", "-c", PARSE_DAGS, *paths], env=reader.environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for path, (errors, dags) in json.loads(done.stdout.partition("\nRESULT ")[2].splitlines()[0]).items():
        assert not errors
        assert dags, f"{path} gives no DAG"
        assert all(any(task.endswith("publish") for task in tasks) for tasks in dags), f"{path} has a broken spec"


@pytest.mark.parametrize("page", sorted({block.page for block in blocks()} - PREPARED))
def test_a_page_that_needs_nothing_prepared(reader, page):
    reader.follow(page)
