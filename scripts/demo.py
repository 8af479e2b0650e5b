"""Runs the example DAG under Airflow and shows what its tasks say. `make demo` calls it, with Airflow's settings."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import NoReturn, TextIO

import shardline

DAG = "support_tickets"
DATASET = Path("output", DAG)
LOG = Path(os.environ["AIRFLOW_HOME"], "demo.log")

RECORD = re.compile(r"\d{4}-\d\d-\d\dT")
TASK_SAYS = re.compile(r"\[(?:info|warning) *\] (?!::group::)(.*?) +\[airflow\.task\.operators\.shardline\.")
TASK_FAILS = re.compile(r"airflow\.[\w.]+\.Airflow(?:Fail)?Exception: (.*)")


def fail(cause: str) -> NoReturn:
    sys.exit(f"\nThe demo failed. {cause}\nThe full log is in {LOG}")


def airflow(log: TextIO, *arguments: str) -> Iterator[str]:
    """The lines that a command prints, each of which goes to the log too."""
    with subprocess.Popen(
        ["airflow", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONUNBUFFERED": "1", "NO_COLOR": "1"},
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                log.write(line)
                yield line.rstrip()
        except BaseException:
            process.kill()  # it takes a gentler signal for one task's failure, and tries that task again
            raise
    if process.returncode:
        fail(f"`airflow {' '.join(arguments)}` ended with status {process.returncode}.")


def run_dag(log: TextIO) -> None:
    started = time.monotonic()
    with closing(airflow(log, "dags", "test", DAG)) as lines:
        for line in lines:
            if failure := TASK_FAILS.match(line):  # a newcomer should not sit through the retries
                fail("\n".join([failure[1], *takewhile(lambda more: more and not RECORD.match(more), lines)]))
            if said := TASK_SAYS.search(line):
                print(f"  {time.monotonic() - started:3.0f} s  {said[1]}", flush=True)


def main() -> None:
    LOG.parent.mkdir(parents=True, exist_ok=True)
    with LOG.open("w", buffering=1, encoding="utf-8") as log:
        print("Preparing Airflow's database", flush=True)
        list(airflow(log, "db", "migrate"))
        print(f"Running the DAG {DAG}. The first run fetches a tokenizer and compiles kernels.", flush=True)
        run_dag(log)
    print(flush=True)
    subprocess.run([sys.executable, "-m", "shardline", "show", DATASET], check=True)
    print(f"\nDataset  {DATASET}")
    print(f"Report   {DATASET}/versions/{shardline.open_version(DATASET).id}/report.html")
    print(f"Log      {os.path.relpath(LOG)}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
