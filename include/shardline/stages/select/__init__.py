"""`select`: the one stage that sees every row, by its fingerprints. It also judges input and gives out label ids."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime

from shardline.artifacts import keys
from shardline.artifacts.descriptors import CarryJob, Selection, TokenizeJob, TokenizePlan, UnitSelection
from shardline.artifacts.grouping import into_tasks
from shardline.artifacts.run import Run, log
from shardline.catalog.claims import Ledger, read_ledger, replace_ledger
from shardline.catalog.label_list import extend_labels
from shardline.catalog.manifest import RowCounts, Verdict
from shardline.errors import InputError, TransientError
from shardline.frozen import key_of as key_of
from shardline.gates import INPUT_GATES, judge, of_source
from shardline.gates.daily_evidence import input_evidence
from shardline.gates.failing import require_passed
from shardline.guards.columns import require_shared_columns
from shardline.guards.consent import ledger_settings, require_consent
from shardline.labels.classes import Classes
from shardline.reasons import Reason, explained
from shardline.spec.base import SPLITS
from shardline.stages.select.notices import notices_of
from shardline.stages.tokenize import kernels_trusted, unfinished, unmoved
from shardline.wording import counted, some

_ATTEMPTS = 30


def select(run: Run) -> TokenizePlan:
    started = time.perf_counter()
    _require_rows_and_columns(run)
    split_settings = require_consent(run)
    for _ in range(_ATTEMPTS):
        ledger = read_ledger(run.store, run.splits_since)
        selected = _selected(run, ledger, ledger_settings(run, split_settings))
        classes = classes_of(run, selected.units)
        new_labels = [] if classes.declared else classes.missing_from(run.published_labels)
        verdicts = _judge_input(run, selected.units, new_labels)
        require_passed(run, verdicts)
        _require_training_rows(run, selected.units, classes)
        if replace_ledger(run.store, run.splits_since, ledger, selected.ledger):
            break
    else:
        raise TransientError(f"Other builds kept giving rows their splits in {run.store.root}. Run again.")
    # Under its own claims a selection stays as it is, and that is how the next build will look for it.
    key = keys.selection_key(run.spec, run.plan.bundles, selected.ledger)
    selected = run.artifacts.find(Selection, [key])[0] or run.artifacts.save(key, selected)
    run.artifacts.adopt(key, selected)

    labelled = run.plan.shard_schema.has_classes
    labels = extend_labels(run.store, run.published_labels, classes.missing_from) if labelled else []
    remaining, carried = _carry_over(run, selected.units)
    jobs = jobs_of(run, selected.units, remaining, classes, labels)
    waiting = waiting_jobs(run, jobs)
    kept = sum(sum(selection.kept.values()) for selection in selected.units)
    log.info(f"select: {kept:,} rows in {counted(len(jobs), 'unit')}, {len(waiting):,} to tokenize")
    return TokenizePlan(
        selection=key,
        split_settings=split_settings,
        labels=labels,
        jobs=jobs,
        carried=carried,
        tasks=into_tasks(
            waiting | {len(jobs) + n: job.bytes for n, job in unmoved(run, carried).items()}, run.spec.airflow
        ),
        gates=verdicts,
        notices=notices_of(run, selected, classes, labels),
        selected_at=datetime.now(UTC),
        select_seconds=time.perf_counter() - started,
    )


def _judge_input(run: Run, selections: Sequence[UnitSelection], new_labels: list[str]) -> list[Verdict]:
    """Each source against its own history. Labels are shared, so new ones are judged beside the largest."""
    largest = max(run.sources.values(), key=lambda source: sum(unit.counts.kept for unit, _ in source.units))
    verdicts = []
    for source in run.sources.values():
        evidence = input_evidence(source, source.own(selections), new_labels if source is largest else [])
        verdicts += of_source(source, judge(INPUT_GATES, evidence, run.spec.gates))
    return verdicts


def _carry_over(run: Run, selections: Sequence[UnitSelection]) -> tuple[list[UnitSelection], list[CarryJob]]:
    remaining, jobs = list(selections), []
    for source in run.sources.values():
        if source.spec.source.snapshots and kernels_trusted(run):
            from shardline.stages.select.carrying import carry_over

            own, carried = carry_over(source, source.own(selections))
            jobs += carried
            for number, selection in zip(source.numbers, own, strict=True):
                remaining[number] = selection
    return remaining, jobs


def _selected(run: Run, ledger: Ledger | None, settings: str) -> Selection:
    key = keys.selection_key(run.spec, run.plan.bundles, ledger)
    if found := run.artifacts.find(Selection, [key])[0]:
        return found
    from shardline.stages.select.rows import select_rows

    return run.artifacts.save(
        key, select_rows(run, ledger if ledger and ledger.settings == settings else None, settings)
    )


def _require_rows_and_columns(run: Run) -> None:
    for source in run.sources.values():
        if not (counts := RowCounts.total(unit.counts for unit, _ in source.units)).kept:
            files = some([file.uri for bundle in source.plan.bundles for file in bundle.files])
            raise InputError(f"No usable rows in {files}: {explained(counts.set_aside)}")
        _require_columns(source, "source.order_by", source.spec.source.order_by)
    _require_columns(run, "output.keep", run.spec.output.keep)
    require_shared_columns(run)


def _require_columns(run: Run, key: str, columns: Sequence[str]) -> None:
    if absent := [column for column in columns if column not in run.columns]:
        raise InputError(f"{key} names {absent[0]!r}, but no file has that column. Correct it or take it out.")


def _require_training_rows(run: Run, selections: Sequence[UnitSelection], classes: Classes) -> None:
    if not any(selection.kept.get("train") for selection in selections):
        if waiting := sum(selection.set_aside.get(Reason.AWAITING_LABEL, 0) for selection in selections):
            raise InputError(
                f"No row of {run.spec.name} is left for the train split: {explained({Reason.AWAITING_LABEL: waiting})}"
            )
        alike = any(Reason.NEAR_COPY in selection.set_aside for selection in selections)
        advice = "If the rows are no near copies, set split.near_copies: keep" if alike else "Add rows"
        raise InputError(
            f"No row of {run.spec.name} is left for the train split. {advice}, or check the split section."
        )
    trained = {classes.name_of[spelling] for selection in selections for spelling in selection.labels["train"]}
    given = [
        selection for selection, (_, bundle) in zip(selections, run.units, strict=True) if bundle.split in SPLITS[1:]
    ]
    evaluated = {
        classes.name_of[each] for selection in given for labels in selection.labels.values() for each in labels
    }
    if untrained := sorted(map(repr, evaluated - trained)):
        raise InputError(
            f"The given evaluation files have classes with no row in train: {some(untrained)}. "
            "Add training rows, leave them out by task.labels or, in classification, merge them by task.rename."
        )


def classes_of(run: Run, selections: Sequence[UnitSelection]) -> Classes:
    counts: Counter[str] = Counter()
    first_days: dict[str, date | None] = {}
    for selection, (_, bundle) in zip(selections, run.units, strict=True):
        for spellings in selection.labels.values():
            counts.update(spellings)
            for spelling in spellings:
                first_days.setdefault(spelling, bundle.day)
    return Classes(counts, first_days, run.spec.declared_labels)


def jobs_of(
    run: Run,
    selections: Sequence[UnitSelection],
    remaining: Sequence[UnitSelection],
    classes: Classes,
    labels: list[str],
) -> list[TokenizeJob]:
    """`remaining` has the selections without the rows that are carried over."""
    class_ids = classes.ids(labels)
    jobs = []
    for selection, to_do, (unit, bundle) in zip(selections, remaining, run.units, strict=True):
        ids = {
            label: class_ids[classes.name_of[label]] for spellings in selection.labels.values() for label in spellings
        }
        job = TokenizeJob(
            key=keys.shards_key(run.sources[bundle.source].plan, unit, to_do, ids),
            rejects_key=selection.winners and keys.rejects_key(unit, selection.fates, selection.winners),
            source=bundle.source,
            unit=unit,
            selection=selection,
            members=to_do.fates,
            label_ids=ids,
        )
        jobs.append(job)
    return jobs


def waiting_jobs(run: Run, jobs: Sequence[TokenizeJob]) -> dict[int, int]:
    """The bytes of text of each job that is not done, by position."""
    return {number: jobs[number].unit.text_bytes for number in unfinished(run, jobs, kernels_trusted(run))}
