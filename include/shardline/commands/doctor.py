"""Tries what a build will need, before the night does."""

import json
import secrets
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from shardline.artifacts.shared_cache import SECRET, workers_secret
from shardline.errors import AccessError, ShardlineError, SpecError
from shardline.frozen import Frozen
from shardline.spec import AnySpec
from shardline.stages.plan import max_length_of
from shardline.stages.plan.bundles import list_places
from shardline.storage import open_source, open_store
from shardline.tokenization.resolving import DEFINITION, resolve_tokenizer
from shardline.wording import counted


class Examination(Frozen):
    subject: str
    outcome: Literal["ok", "failed", "not_checked"]
    finding: str


class _CannotTell(Exception):
    pass


def examine(spec: AnySpec) -> Iterator[Examination]:
    checks: dict[str, Callable[[AnySpec], str]] = {
        "source": _source,
        "output": _output,
        "tokenizer": _tokenizer,
        "cache": _cache,
        "gpu": _gpu,
    }
    checks |= {name: check for name, check in {"pool": _pool, "queue": _queue}.items() if name in spec.gpu_routing}
    for subject, check in checks.items():
        try:
            yield Examination(subject=subject, outcome="ok", finding=check(spec))
        except ShardlineError as error:
            yield Examination(subject=subject, outcome="failed", finding=str(error))
        except _CannotTell as reason:
            yield Examination(subject=subject, outcome="not_checked", finding=str(reason))


def _source(spec: AnySpec) -> str:
    places = [files for part in spec.parts.values() for files, _ in list_places(part) if files]
    for *_, last in places:
        with open_source(last.root).open(last.entry) as file:
            file.read(1)
    return f"can list {counted(sum(map(len, places)), 'file')}, and read"


def _output(spec: AnySpec) -> str:
    store, key = open_store(spec.output.uri), f"cache/doctor/{secrets.token_hex(8)}"
    try:
        created = store.swap(key, b"first", None)
        _, tag = store.read_tagged(key) or (None, None)
        outcomes = (
            created,
            store.swap(key, b"again", None),
            store.swap(key, b"next", tag),
            store.swap(key, b"stale", tag),
        )
        listed = [entry.key for entry in store.list(key)]
    finally:
        store.delete([key])
    if outcomes != (True, False, True, False) or listed != [key]:
        raise AccessError(
            f"{store.root} ignores conditional writes, so builds could undo each other. Use another server."
        )
    return "can write, write conditionally, list and delete"


def _tokenizer(spec: AnySpec) -> str:
    from shardline.kinds import kind_of
    from shardline.tokenization.engines import kernel_tables
    from shardline.tokenization.reference import Reference
    from shardline.tokenization.tables import NoKernel

    facts, folder = resolve_tokenizer(spec.tokenizer)
    definition = (folder / DEFINITION).read_text(encoding="utf-8")
    try:
        for part in spec.parts.values():
            kernel_tables(definition, Reference(definition, kind_of(part).framing(facts, max_length_of(part, facts))))
    except NoKernel as refusal:
        if spec.tokenizer.device == "cuda":
            raise SpecError(f"No kernel fits {facts.name}: {refusal}. Set tokenizer.device to auto.") from refusal
        return f"{facts.name} loads; the reference will tokenize, as {refusal}"
    return f"{facts.name} loads, and has a kernel"


def _cache(_: AnySpec) -> str:
    if workers_secret():
        return "compiled kernels are shared through the output"
    return f"each new machine compiles its own kernels; {SECRET} lets them share"


def _gpu(spec: AnySpec) -> str:
    from shardline.tokenization.engines import gpu_count

    if count := gpu_count():
        return f"{count} usable here"
    if spec.tokenizer.device == "cuda":
        raise SpecError("tokenizer.device is cuda, but no GPU can be used here. Run this on the GPU worker.")
    return "none here, and none needed"


def _ask_airflow(*arguments: str) -> Any:
    """The rows that a command of Airflow's prints. Its REST API would need a login, and knows nothing of workers."""
    program = shutil.which("airflow", path=Path(sys.executable).parent) or shutil.which("airflow")
    if program is None:
        raise _CannotTell("Airflow is not installed here")
    done = subprocess.run([program, *arguments, "--output", "json"], capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise _CannotTell(f"`airflow {' '.join(arguments)}` fails here; run this beside the scheduler")
    # Airflow logs to standard output too, and prints no JSON for an empty list.
    return next((json.loads(line) for line in done.stdout.splitlines() if line.startswith("[{")), [])


def _pool(spec: AnySpec) -> str:
    pool = spec.gpu_routing["pool"]
    if pool not in {each["pool"] for each in _ask_airflow("pools", "list")}:
        raise SpecError(f"The pool {pool!r} does not exist. Create it: airflow pools set {shlex.quote(pool)} 1 GPU")
    return f"{pool!r} exists"


def _queue(spec: AnySpec) -> str:
    queue = spec.gpu_routing["queue"]
    if not (workers := [each for each in _ask_airflow("celery", "list-workers") if queue in each["queues"]]):
        raise SpecError(f"No worker serves {queue!r}. Start one: airflow celery worker --queues {shlex.quote(queue)}")
    return f"{queue!r} has {counted(len(workers), 'worker')}"
