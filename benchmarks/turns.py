"""Times whole processes in turns, so that a noisy machine is unfair to none of them.

    python benchmarks/turns.py --rounds 3 --fresh /tmp/out \\
        'shardline=shardline build spec.yaml' 'recipe=python benchmarks/recipe.py corpus /tmp/out'

Each ratio is to the first command. Memory is the peak of resident memory summed over all of a command's processes,
which counts the pages that they share once for each.
"""

import argparse
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

import psutil


class Timing(NamedTuple):
    seconds: float
    peak_bytes: int


def resident_bytes(process_id: int) -> int:
    with suppress(psutil.Error):
        root = psutil.Process(process_id)
        return sum(each.memory_info().rss for each in (root, *root.children(recursive=True)))
    return 0


def time_process(command: list[str]) -> Timing:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as log, ThreadPoolExecutor(1) as waiter:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=log, stderr=log)
        ended = waiter.submit(lambda: (process.wait(), time.perf_counter()))
        while not wait([ended], 0.1).done:
            peak = max(peak, resident_bytes(process.pid))
        code, finished = ended.result()
        if code:
            log.seek(0)
            sys.exit(f"{shlex.join(command)} failed:\n{log.read()[-2000:]}")
    return Timing(finished - started, peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commands", nargs="+", metavar="NAME=COMMAND")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--fresh", action="append", default=[], metavar="FOLDER", help="delete this before each run")
    arguments = parser.parse_args()

    commands = dict(each.split("=", 1) for each in arguments.commands)
    timings: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(arguments.rounds):
        for name, command in commands.items():
            for folder in arguments.fresh:
                shutil.rmtree(folder, ignore_errors=True)
            timings[name].append(time_process(shlex.split(command)))

    first = None
    for name, runs in timings.items():
        seconds = [run.seconds for run in runs]
        median = statistics.median(seconds)
        first = first or median
        memory = max(run.peak_bytes for run in runs) / 1e9
        spread = f"({min(seconds):.2f} to {max(seconds):.2f})"
        print(f"{name:14} {median:7.2f} s {spread} {median / first:6.2f}x {memory:6.2f} GB")


if __name__ == "__main__":
    main()
