"""One stage as a process of its own, which is how Airflow's operators run it.

`python -m shardline.runners.task REQUEST RESULT` takes a JSON object, and writes one to the file RESULT.
It must never import Airflow, which cannot be imported inside a task's child.
"""

import atexit
import gc
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from shardline.artifacts.run import locate_run, log, new_run_id
from shardline.artifacts.shared_cache import sharing_cache
from shardline.catalog.garbage import BuildRunning, collect_garbage
from shardline.catalog.leases import Lease
from shardline.catalog.pointer import read_pointer
from shardline.catalog.version import open_version
from shardline.errors import EXIT_PERMANENT, GateError, ShardlineError
from shardline.machine import tune_memory
from shardline.runners.continuing import Order, continue_run
from shardline.runners.small_work import clean_tasks
from shardline.runners.waiting import awaited
from shardline.spec import load_spec
from shardline.spec.airflow import Retention
from shardline.stages.plan import plan
from shardline.storage import Store, open_store
from shardline.wording import PrintableFormatter, printable
from shardline.workers import end_with_parent


def run_stage(stage: str, uri: str, day: str | None = None, batch: int = 0, order: Any = None) -> dict[str, Any]:
    """`uri` is the spec's path for `wait`, `plan` and `gc`, the dataset's for `latest`, and else the run's."""
    if stage == "latest":
        return _latest(open_store(uri))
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
        if garbage.warning:
            log.warning(garbage.warning)
        return {"expired": garbage.expired, "files": len(garbage.files), "bytes": garbage.bytes}
    if stage == "plan":
        spec, run_id = load_spec(uri), new_run_id()
        with _leased(open_store(spec.output.uri), run_id):
            run = plan(spec, run_id, data_date)
            run.save(run.plan)
        return {"run": run.uri, "batches": clean_tasks(run.plan), "data_date": run.plan.data_date.isoformat()}
    with _leased(*locate_run(uri)) as lease:
        result = continue_run(uri, stage, batch, lease, order and Order.model_validate(order))
    if stage == "publish":
        lease.release()
    return result


@contextmanager
def _leased(store: Store, run_id: str) -> Iterator[Lease]:
    """The run's lease outlives the stage, to cover the wait for the next one, unless the run is over."""
    lease = Lease(store, "build", run_id)
    try:
        with lease.held(release=False), sharing_cache(store):
            yield lease
    except ShardlineError as error:
        if error.exit_code == EXIT_PERMANENT:
            lease.release()
        raise


def _latest(store: Store) -> dict[str, Any]:
    """What an event of the dataset's Asset says. Nothing, if no version is published."""
    if read_pointer(store) is None:
        return {}
    version = open_version(store.root)
    facts = {
        "uri": store.root,
        "version": version.id,
        "labels": version.labels,
        "class_weights": version.class_weights(),
    }
    manifest = version.manifest
    counts = {"rows": manifest.rows.model_dump(), "splits": manifest.splits, "tokens": manifest.tokens}
    return facts | counts | {"data_date": manifest.data_date.isoformat()}


def main(request: str, result: str) -> int:
    tune_memory()
    atexit.register(gc.freeze)  # the last collection takes longer than a small stage's own work
    end_with_parent(sys.stdin.fileno())
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(PrintableFormatter("%(levelname)s %(message)s"))
    logging.getLogger("shardline").addHandler(handler)
    logging.getLogger("shardline").setLevel(logging.INFO)
    try:
        outcome, code = run_stage(**json.loads(request)), 0
    except ShardlineError as error:
        outcome, code = {"error": printable(str(error)), "gated": isinstance(error, GateError)}, error.exit_code
    Path(result).write_text(json.dumps(outcome), encoding="utf-8")
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
