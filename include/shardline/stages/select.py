"""`select`: the one stage that sees every row, by its fingerprints. It also judges input and gives out label ids."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime

from shardline.catalog.label_list import extend_labels
from shardline.errors import InputError
from shardline.reasons import ADVICE
from shardline.selection.labels import Classes
from shardline.spec.base import SPLITS
from shardline.stages import keys
from shardline.stages.consent import require_consent
from shardline.stages.descriptors import Choice, Job, Selected, Tokenized, Work
from shardline.stages.grouping import into_batches
from shardline.stages.judging import judge_input
from shardline.stages.run import Run, log
from shardline.wording import some


def select(run: Run) -> Work:
    started = time.perf_counter()
    _require_rows_and_columns(run)
    split_settings = require_consent(run, cleaned=True)
    key = keys.selection_key(run.spec, run.plan.bundles)
    selected = run.artifacts.find(Selected, [key])[0]
    if selected is None:
        from shardline.stages.select_rows import select_rows

        selected = run.artifacts.save(key, select_rows(run))
        run.artifacts.adopt(key, selected)
    classes = _classes(run, selected.choices)
    verdicts = judge_input(run)
    _require_training_rows(run, selected.choices, classes)

    published = run.base.class_weights.labels if run.base and run.base.class_weights else []
    labels = extend_labels(run.store, published, classes.missing_from) if run.spec.task.kind == "classification" else []
    jobs = _jobs(run, selected.choices, classes, labels)
    trusted = keys.distrust_key(run.plan) not in run.artifacts.present
    done = run.artifacts.find(Tokenized, [job.key_for(trusted) for job in jobs])
    waiting = {number: job.unit.text_bytes for number, job in enumerate(jobs) if not done[number]}
    kept = sum(sum(choice.kept.values()) for choice in selected.choices)
    log.info(f"select: {kept:,} rows in {len(jobs):,} units, {len(waiting):,} to tokenize")
    return Work(
        selection=key,
        split_settings=split_settings,
        labels=labels,
        jobs=jobs,
        batches=into_batches(waiting, run.spec.airflow),
        gates=verdicts,
        notices=_notices(run, classes, labels),
        selected_at=datetime.now(UTC),
        select_seconds=time.perf_counter() - started,
    )


def _require_rows_and_columns(run: Run) -> None:
    if not any(unit.counts.kept for unit, _ in run.units):
        files = some([file.uri for bundle in run.plan.bundles for file in bundle.files])
        reasons = sum((Counter(unit.counts.set_aside) for unit, _ in run.units), Counter[str]())
        why = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common()) or "there are no records"
        advice = next((ADVICE[reason] for reason in reasons if reason in ADVICE), "Check the spec against the files.")
        raise InputError(f"No usable rows in {files}: {why}. {advice}")
    found = {column for cleaned in run.cleaned for column in cleaned.columns}
    if absent := [column for column in run.spec.output.keep if column not in found]:
        raise InputError(f"output.keep names {absent[0]!r}, but no file has that column. Correct it or take it out.")


def _require_training_rows(run: Run, choices: Sequence[Choice], classes: Classes) -> None:
    if not any(choice.kept.get("train") for choice in choices):
        raise InputError(
            f"No row of {run.spec.name} is left for the train split. Add rows, or check the split section."
        )
    trained = {classes.name_of[spelling] for choice in choices for spelling in choice.labels["train"]}
    given = [choice for choice, (_, bundle) in zip(choices, run.units, strict=True) if bundle.split in SPLITS[1:]]
    evaluated = {classes.name_of[each] for choice in given for labels in choice.labels.values() for each in labels}
    if untrained := sorted(map(repr, evaluated - trained)):
        raise InputError(
            f"The given evaluation files have classes with no row in train: {some(untrained)}. "
            "Add training rows, merge them by task.rename, or leave them out by task.labels."
        )


def _classes(run: Run, choices: Sequence[Choice]) -> Classes:
    counts: Counter[str] = Counter()
    first_days: dict[str, date | None] = {}
    for choice, (_, bundle) in zip(choices, run.units, strict=True):
        for spellings in choice.labels.values():
            counts.update(spellings)
            for spelling in spellings:
                first_days.setdefault(spelling, bundle.day)
    return Classes(counts, first_days, getattr(run.spec.task, "labels", None))


def _jobs(run: Run, choices: Sequence[Choice], classes: Classes, labels: list[str]) -> list[Job]:
    class_ids = classes.ids(labels)
    jobs = []
    for choice, (unit, _) in zip(choices, run.units, strict=True):
        ids = {label: class_ids[classes.name_of[label]] for spellings in choice.labels.values() for label in spellings}
        jobs.append(
            Job(key=keys.job_key(run.plan, unit, choice.fates, ids), unit=unit, fates=choice.fates, label_ids=ids)
        )
    return jobs


def _notices(run: Run, classes: Classes, labels: list[str]) -> list[str]:
    notices = []
    if empty := [uri for cleaned in run.cleaned for uri in cleaned.empty_files]:
        notices.append(f"Passed over, with no records: {some(empty)}.")
    if merged := [" = ".join(map(repr, spellings)) for spellings in classes.merged().values()]:
        notices.append(f"Labels that differ only by case or a final .0 are one class: {some(merged)}.")
    declared = getattr(run.spec.task, "labels", None)
    if declared and list(classes.ids(labels).values()) != list(range(len(declared))):
        notices.append("task.labels is not in id order, since published ids never change. Go by class_weights.json.")
    if (
        not declared
        and "0" in labels
        and (moved := [n for at, n in enumerate(labels) if n.isdecimal() and n != str(at)])
    ):
        notices.append(
            f"These labels are not their own ids: {some(moved)}. Go by class_weights.json; or, in a new dataset, "
            "list them in task.labels and any stand-in for no label in task.unlabelled."
        )
    limit = run.plan.tokenizer.model_max_length
    if limit and run.plan.max_length > limit:
        notices.append(f"tokenizer.max_length is {run.plan.max_length}, but the model states a limit of {limit}.")
    return notices
