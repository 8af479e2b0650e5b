"""One stage as a process of its own, which is how Airflow's operators run it.

`python -m shardline.stages.task REQUEST RESULT` takes a JSON object, and writes one to the file RESULT.
It must never import Airflow, which cannot be imported inside a task's child.
"""

import json
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from shardline.catalog.garbage import BuildRunning, collect_garbage
from shardline.catalog.leases import Lease
from shardline.catalog.manifest import Manifest
from shardline.errors import EXIT_PERMANENT, ShardlineError
from shardline.machine import tune_memory
from shardline.spec import load_spec
from shardline.spec.operating import Retention
from shardline.stages.artifacts import CacheLost
from shardline.stages.check import check
from shardline.stages.clean import clean
from shardline.stages.descriptors import Cleaned, Selected, Work
from shardline.stages.plan import awaited, plan
from shardline.stages.publish import publish, require_files
from shardline.stages.run import Run, locate_run, log, new_run_id
from shardline.stages.select import select
from shardline.stages.tokenize import tokenize
from shardline.storage import Store, open_store
from shardline.wording import PrintableFormatter, printable


def run_stage(stage: str, uri: str, day: str | None = None, batch: int = 0) -> dict[str, Any]:
    """`uri` is the spec's path for `wait`, `plan` and `gc`, and the run's URI for the other stages."""
    data_date = date.fromisoformat(day) if day else None
    if stage == "wait" and data_date:
        return {"awaited": awaited(load_spec(uri), data_date)}
    if stage == "gc":
        spec = load_spec(uri)
        try:
            garbage = collect_garbage(open_store(spec.output.uri), spec.airflow.gc or Retention())
        except BuildRunning as reason:  # not a skip, which would skip whatever follows the build too
            log.info(str(reason))
            return {"put_off": str(reason)}
        return {"expired": garbage.expired, "files": len(garbage.files), "bytes": garbage.bytes}
    if stage == "plan":
        spec, run_id = load_spec(uri), new_run_id()
        with _leased(open_store(spec.output.uri), run_id):
            run = plan(spec, run_id, data_date)
            run.save(run.plan)
        return {"run": run.uri, "batches": len(run.plan.batches)}
    with _leased(*locate_run(uri)) as lease:
        result = _continue_mending(uri, stage, batch, lease)
    if stage == "publish":
        lease.release()
    return result


@contextmanager
def _leased(store: Store, run_id: str) -> Iterator[Lease]:
    """The run's lease outlives the stage, to cover the wait for the next one, unless the run is over."""
    lease = Lease(store, "build", run_id)
    try:
        with lease.held(release=False):
            yield lease
    except ShardlineError as error:
        if error.exit_code == EXIT_PERMANENT:
            lease.release()
        raise


def _continue_mending(uri: str, stage: str, batch: int, lease: Lease) -> dict[str, Any]:
    """Earlier tasks will not run again, so a task that meets damage redoes what is needed of their work."""
    run = Run.open(*locate_run(uri))
    try:
        return _continue(run, stage, batch, lease)
    except CacheLost:
        if stage not in ("select", "tokenize", "check"):
            raise
    log.warning(f"Files below {run.store.root} are lost or damaged. Making them again.")
    run.artifacts.find(Cleaned, [bundle.key for bundle in run.plan.bundles])
    if stage != "select":
        run.artifacts.find(Selected, [run.load(Work).selection])
    run.artifacts.discard_damaged()
    run = Run.open(*locate_run(uri))
    clean(run, range(len(run.plan.bundles)))
    if stage != "select":
        work = select(run)
        if stage == "check":
            tokenize(run, work, range(len(work.jobs)))
    return _continue(run, stage, batch, lease)


def _continue(run: Run, stage: str, batch: int, lease: Lease) -> dict[str, Any]:
    if stage == "clean":
        clean(run, run.plan.batches[batch])
    elif stage == "select":
        run.save(work := select(run))
        return {"batches": len(work.batches)}
    elif stage == "tokenize":
        work = run.load(Work)
        tokenize(run, work, work.batches[batch])
    elif stage == "check":
        run.save(check(run, run.load(Work)))
    else:
        require_files(run, manifest := run.load(Manifest))
        return publish(run, run.load(Work), manifest, lease).model_dump(mode="json")
    return {}


def _end_with_parent() -> None:
    """The operator holds standard input open, so its end means that the task is gone, however it was killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(request: str, result: str) -> int:
    tune_memory()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(PrintableFormatter("%(levelname)s %(message)s"))
    logging.getLogger("shardline").addHandler(handler)
    logging.getLogger("shardline").setLevel(logging.INFO)
    try:
        outcome, code = run_stage(**json.loads(request)), 0
    except ShardlineError as error:
        outcome, code = {"error": printable(str(error))}, error.exit_code
    Path(result).write_text(json.dumps(outcome), encoding="utf-8")
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
