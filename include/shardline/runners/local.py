"""The local runner: every stage in turn, on one machine."""

import os
from datetime import date
from pathlib import Path

from shardline.artifacts.cache import CacheLost
from shardline.artifacts.descriptors import TokenizePlan
from shardline.artifacts.run import Progress, log, logged_progress, new_run_id
from shardline.artifacts.shared_cache import sharing_cache
from shardline.catalog.leases import Lease
from shardline.catalog.manifest import Manifest
from shardline.runners.order import between_plan_and
from shardline.runners.steps import ResultsInMemory, perform
from shardline.spec import AnySpec, load_spec
from shardline.stages.plan import plan
from shardline.stages.publish import Summary, publish
from shardline.storage import open_store

_FRESH_STARTS = 3


def build(spec: AnySpec | str | Path, day: date | str | None = None, progress: Progress = logged_progress) -> Summary:
    """What `shardline build` does: publish the days up to `day`, or every day present."""
    spec = load_spec(spec) if isinstance(spec, str | os.PathLike) else spec
    day = date.fromisoformat(day) if isinstance(day, str) else day
    for _ in range(_FRESH_STARTS):
        try:
            return _build(spec, day, progress)
        except CacheLost as loss:
            log.warning(f"{loss} Doing so now.")
    return _build(spec, day, progress)


def _build(spec: AnySpec, day: date | None, progress: Progress) -> Summary:
    store, run_id = open_store(spec.output.uri), new_run_id()
    with sharing_cache(store), Lease(store, "build", run_id).held() as lease:
        run, results = plan(spec, run_id, day, progress), ResultsInMemory()
        try:
            for stage in between_plan_and("publish"):
                perform(stage, run, results, "every batch")
        except CacheLost:
            run.artifacts.discard_damaged()
            raise
        return publish(run, results.load(TokenizePlan), results.load(Manifest), lease)
