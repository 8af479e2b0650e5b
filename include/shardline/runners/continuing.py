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
from shardline.runners.order import BATCHED, between_plan_and
from shardline.runners.small_work import clean_tasks, tokenize_tasks
from shardline.runners.steps import Results, ResultsInMemory, perform
from shardline.spec import load_spec
from shardline.stages.clean import clean
from shardline.stages.plan import plan
from shardline.stages.publish import publish, require_files
from shardline.storage import Store, open_store


class Order(Frozen):
    """What `plan` was asked for, should it have to be done again."""

    spec_path: str
    day: date | None = None
    backfill: bool = False
    again: bool = False
    """This task has been tried before, so someone may have mended a file or the spec."""
    can_replan: bool = True
    """The spec is sound and the run's day is on record, so a new plan would be of the same build."""


def continue_run(uri: str, stage: str, batch: int, lease: Lease, order: Order | None) -> dict[str, Any]:
    store, run_id = locate_run(uri)
    outdated = f"{RUNS}/{run_id}/outdated"
    stored = _stored_run(store, run_id)
    if order and (order.again or store.exists(outdated) or (order.can_replan and not stored)):
        run = _planned_anew(store, run_id, order)
        if not stored or _inputs(stored.plan) != _inputs(run.plan):
            change = "The files or the spec have changed since `plan`" if stored else "This run's plan cannot be read"
            log.info(f"{change}. Going on with the files and the spec as they are now.")
            if stage in BATCHED:  # others like it may be running, so the next task replaces the plan
                store.write(outdated, b"")
                if stored and stage == "clean":
                    clean(run, _successors(stored.plan, batch, run.plan))
                return {}
            run.save(run.plan)
            _redo_stages_before(stage, run, results=run)
            store.delete([outdated])
            stored = None
    run = stored or Run.open(store, run_id)
    return _continue_mending(run, stage, batch, lease, bool(order and order.backfill))


def _stored_run(store: Store, run_id: str) -> Run | None:
    """None if `gc` took the plan, as it does once a run has failed, or if another release wrote it."""
    with suppress(CacheLost):
        return Run.open(store, run_id)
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


def _redo_stages_before(stage: str, run: Run, results: Results) -> None:
    for earlier in between_plan_and(stage):
        fresh = _reopened(run)
        perform(earlier, _on_any_device(fresh) if earlier == "tokenize" else fresh, results, "everything")


def _reopened(run: Run) -> Run:
    """The same run, without what it remembers of the files in storage."""
    return Run.open(run.store, run.plan.id)


def _on_any_device(run: Run) -> Run:
    """Only the `tokenize` tasks are sent to a GPU, and every device gives the same ids."""
    if run.spec.tokenizer.device != "cuda":
        return run
    spec = run.spec.model_copy(update={"tokenizer": run.spec.tokenizer.model_copy(update={"device": "auto"})})
    return Run(run.plan.model_copy(update={"spec": spec}), run.artifacts)


def _continue_mending(run: Run, stage: str, batch: int, lease: Lease, backfill: bool) -> dict[str, Any]:
    """Runs the stage. If files that earlier stages cached are lost, it makes them again and runs once more."""
    try:
        return _continue(run, stage, batch, lease, backfill)
    except CacheLost:
        if stage in ("clean", "publish"):
            raise
    log.warning(f"Files below {run.store.root} are lost or damaged. Making them again.")
    run.artifacts.find(Cleaned, [bundle.key for bundle in run.plan.bundles])
    if stage != "select":
        run.artifacts.find(Selection, [run.load(TokenizePlan).selection])
    run.artifacts.discard_damaged()
    _redo_stages_before(stage, run, ResultsInMemory())  # the stored batches must stand: other tasks go by them
    return _continue(_reopened(run), stage, batch, lease, backfill)


def _continue(run: Run, stage: str, batch: int, lease: Lease, backfill: bool) -> dict[str, Any]:
    if stage == "publish":
        require_files(run, manifest := run.load(Manifest))
        return publish(run, run.load(TokenizePlan), manifest, lease, backfill).model_dump(mode="json")
    if stage == "select":
        return {"batches": _select_with_small_work(run)}
    perform(stage, run, results=run, share=batch)
    return {}


def _select_with_small_work(run: Run) -> int:
    """Also does the cleaning and the tokenizing that get no task. Returns how many `tokenize` tasks are needed."""
    if not clean_tasks(run.plan):
        perform("clean", run, results=run, share="every batch")
    perform("select", run, results=run, share="every batch")
    if not (count := tokenize_tasks(run.plan, run.load(TokenizePlan))):
        perform("tokenize", run, results=run, share="every batch")
    return count
