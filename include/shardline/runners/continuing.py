"""A stage of a run that another process planned. Earlier tasks will not run again, so it may redo their work."""

from contextlib import suppress
from datetime import date
from typing import Any

from shardline.artifacts.cache import CacheLost
from shardline.artifacts.descriptors import Cleaned, Plan, Selection, TokenizePlan
from shardline.artifacts.run import RUNS, Run, locate_run, log
from shardline.catalog.leases import Lease
from shardline.catalog.manifest import Manifest
from shardline.errors import SpecError
from shardline.frozen import Frozen
from shardline.spec import load_spec
from shardline.stages.check import check
from shardline.stages.clean import clean
from shardline.stages.plan import plan
from shardline.stages.publish import publish, require_files
from shardline.stages.select import select
from shardline.stages.tokenize import tokenize
from shardline.storage import Store, open_store


class Order(Frozen):
    """What `plan` was asked for, should it have to be done again."""

    spec_path: str
    day: date | None = None
    backfill: bool = False
    again: bool = False
    """This task has been tried before, so someone may have mended a file or the spec."""


def continue_run(uri: str, stage: str, batch: int, lease: Lease, order: Order | None) -> dict[str, Any]:
    store, run_id = locate_run(uri)
    outdated = f"{RUNS}/{run_id}/outdated"
    if order and (order.again or store.exists(outdated)):
        pinned, run = _pinned(store, run_id), _planned_anew(store, run_id, order)
        if not pinned or _inputs(pinned) != _inputs(run.plan):
            log.info("The files or the spec have changed since `plan`. Going on with them as they are now.")
            if stage in ("clean", "tokenize"):  # others like it may be running, so the next task replaces the plan
                store.write(outdated, b"")
                clean(run, _successors(pinned, batch, run.plan) if pinned and stage == "clean" else [])
                return {}
            _start_over(run, stage)
            store.delete([outdated])
    return _continue_mending(store, run_id, stage, batch, lease, bool(order and order.backfill))


def _pinned(store: Store, run_id: str) -> Plan | None:
    with suppress(CacheLost):  # `gc` takes the plan of a run that has failed
        return Run.open(store, run_id).plan
    return None


def _planned_anew(store: Store, run_id: str, order: Order) -> Run:
    spec = load_spec(order.spec_path)
    if open_store(spec.output.uri).root != store.root:
        raise SpecError(f"{order.spec_path}: output.uri has changed since this run began. Clear the whole run.")
    return plan(spec, run_id, order.day)


def _inputs(planned: Plan) -> object:
    return planned.spec, planned.tokenizer.hash, [bundle.key for bundle in planned.bundles]


def _successors(pinned: Plan, batch: int, planned: Plan) -> list[int]:
    """The new bundles with files that this task was to read."""
    files = {file.uri for number in pinned.tasks[batch] for file in pinned.bundles[number].files}
    return [number for number, each in enumerate(planned.bundles) if any(file.uri in files for file in each.files)]


def _start_over(run: Run, stage: str) -> None:
    run.save(run.plan)
    clean(run, range(len(run.plan.bundles)))
    if stage != "select":
        run.save(work := select(_reopened(run)))
        tokenize(_reopened(run, any_device=True), work, range(len(work.jobs)))
    if stage == "publish":
        run.save(check(_reopened(run), run.load(TokenizePlan)))


def _reopened(run: Run, any_device: bool = False) -> Run:
    """Only the `tokenize` tasks are sent to a GPU, and every device gives the same ids."""
    run = Run.open(run.store, run.plan.id)
    if not (any_device and run.spec.tokenizer.device == "cuda"):
        return run
    spec = run.spec.model_copy(update={"tokenizer": run.spec.tokenizer.model_copy(update={"device": "auto"})})
    return Run(run.plan.model_copy(update={"spec": spec}), run.artifacts)


def _continue_mending(
    store: Store, run_id: str, stage: str, batch: int, lease: Lease, backfill: bool
) -> dict[str, Any]:
    run = Run.open(store, run_id)
    try:
        return _continue(run, stage, batch, lease, backfill)
    except CacheLost:
        if stage not in ("select", "tokenize", "check"):
            raise
    log.warning(f"Files below {run.store.root} are lost or damaged. Making them again.")
    run.artifacts.find(Cleaned, [bundle.key for bundle in run.plan.bundles])
    if stage != "select":
        run.artifacts.find(Selection, [run.load(TokenizePlan).selection])
    run.artifacts.discard_damaged()
    run = _reopened(run, any_device=stage == "check")
    clean(run, range(len(run.plan.bundles)))
    if stage != "select":
        work = select(run)
        if stage == "check":
            tokenize(run, work, range(len(work.jobs)))
    return _continue(_reopened(run), stage, batch, lease, backfill)


def _continue(run: Run, stage: str, batch: int, lease: Lease, backfill: bool) -> dict[str, Any]:
    if stage == "clean":
        clean(run, run.plan.tasks[batch])
    elif stage == "select":
        run.save(work := select(run))
        return {"batches": len(work.tasks)}
    elif stage == "tokenize":
        work = run.load(TokenizePlan)
        tokenize(run, work, work.tasks[batch])
    elif stage == "check":
        run.save(check(run, run.load(TokenizePlan)))
    else:
        require_files(run, manifest := run.load(Manifest))
        return publish(run, run.load(TokenizePlan), manifest, lease, backfill).model_dump(mode="json")
    return {}
