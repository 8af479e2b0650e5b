"""One stage as a process of its own, which is how Airflow's operators run it.

`python -m shardline.stages.task REQUEST RESULT` takes a JSON object, and writes one to the file RESULT.
It must never import Airflow, which cannot be imported inside a task's child.
"""

import json
import logging
import os
import sys
import threading
from datetime import date
from pathlib import Path
from typing import Any

from shardline.catalog.manifest import Manifest
from shardline.errors import ShardlineError
from shardline.spec import load_spec
from shardline.stages.check import check
from shardline.stages.clean import clean
from shardline.stages.descriptors import Work
from shardline.stages.plan import plan
from shardline.stages.publish import publish
from shardline.stages.run import Run
from shardline.stages.select import select
from shardline.stages.tokenize import tokenize
from shardline.wording import PrintableFormatter, printable


def run_stage(stage: str, uri: str, day: str | None = None, batch: int = 0) -> dict[str, Any]:
    """`uri` is the spec's path for `plan`, and the run's URI for every later stage."""
    if stage == "plan":
        run = plan(load_spec(uri), date.fromisoformat(day) if day else None)
        run.save(run.plan)
        return {"run": run.uri, "batches": len(run.plan.batches)}
    run = Run.open(uri)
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
        return publish(run, run.load(Work), run.load(Manifest)).model_dump(mode="json")
    return {}


def _end_with_parent() -> None:
    """The operator holds standard input open, so its end means that the task is gone, however it was killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(request: str, result: str) -> int:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(PrintableFormatter("%(levelname)s %(message)s"))
    logging.getLogger("shardline").addHandler(handler)
    logging.getLogger("shardline").setLevel(logging.INFO)
    try:
        outcome, code = run_stage(**json.loads(request)), 0
    except ShardlineError as error:
        outcome, code = {"error": printable(str(error))}, error.exit_code
    Path(result).write_text(json.dumps(outcome))
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
