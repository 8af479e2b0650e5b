"""Times whole builds of one spec on each device, in turns and stage by stage, and checks that their shards are equal.

    python benchmarks/devices.py spec.yaml /tmp/out --also 'recipe=python benchmarks/recipe.py corpus /tmp/out'

OUT takes the place of the spec's output. It must not exist, and is deleted after each run. Run this under `taskset`
to try fewer cores.
"""

import argparse
import hashlib
import json
import shlex
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

STAGES = ["plan", "clean", "select", "tokenize", "check", "publish"]


def build_by_stage(spec: str, out: str) -> int:
    """`shardline build`, which also leaves each stage's seconds in the output folder."""
    from shardline.machine import tune_memory

    tune_memory()
    from shardline.cli import main
    from shardline.runners import local, steps

    seconds = {}

    def timed(stage: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = stage(*arguments)
            seconds[stage.__name__] = time.perf_counter() - started
            return result

        return call

    for name in STAGES:
        caller = steps if hasattr(steps, name) else local
        setattr(caller, name, timed(getattr(caller, name)))
    if not (code := main(["build", spec])):
        Path(out, "stages.json").write_text(json.dumps(seconds), encoding="utf-8")
    return code


def shard_hashes(out: Path) -> frozenset[str]:
    def sha256(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    with ThreadPoolExecutor() as pool:
        return frozenset(pool.map(sha256, (out / "shards").iterdir()))


def compare(spec_path: Path, out: Path, devices: list[str], others: dict[str, str], rounds: int) -> None:
    from turns import time_process

    spec = yaml.safe_load(spec_path.read_text(encoding="utf-8"))
    spec["output"]["uri"] = str(out)
    runs: dict[str, list[dict[str, float]]] = defaultdict(list)
    engines, hashes = {}, set()
    for name in [*devices, *others] * rounds:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml", dir=spec_path.parent) as variant:
            yaml.safe_dump(spec | {"tokenizer": spec["tokenizer"] | {"device": name}}, variant)
            build = [sys.executable, __file__, "--build", variant.name, str(out)]
            timing = time_process(shlex.split(others[name]) if name in others else build)
        runs[name].append({"all": timing.seconds, "GB": timing.peak_bytes / 1e9})
        if name in devices:
            runs[name][-1] |= json.loads((out / "stages.json").read_text())
            engines[name] = json.loads(next(out.glob("versions/*/manifest.json")).read_text())["engines"]
            hashes.add(shard_hashes(out))
        shutil.rmtree(out, ignore_errors=True)

    for name, each in runs.items():
        medians = "  ".join(f"{key} {statistics.median(run[key] for run in each):.1f}" for key in each[0])
        seconds = ", ".join(f"{run['all']:.1f}" for run in each)
        print(f"{name:6} {medians}  ({seconds} s)  {engines.get(name, '')}")
    if len(hashes) > 1:
        sys.exit("The shards differ.")
    print(f"The {len(hashes.pop()):,} shards have the same SHA-256 in every build.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("spec", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--devices", nargs="+", choices=["cpu", "cuda", "auto"], default=["cpu", "cuda", "auto"])
    parser.add_argument("--also", action="append", default=[], metavar="NAME=COMMAND", help="time this in turn too")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if arguments.build:
        sys.exit(build_by_stage(str(arguments.spec), str(arguments.out)))
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists, and would be deleted")
    others = dict(each.split("=", 1) for each in arguments.also)
    compare(arguments.spec.resolve(), arguments.out.resolve(), arguments.devices, others, arguments.rounds)


if __name__ == "__main__":
    main()
