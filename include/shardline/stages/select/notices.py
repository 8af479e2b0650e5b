"""What the summary says of input that is in order, but may not be what was meant."""

from collections import Counter
from collections.abc import Iterator

from shardline.artifacts.descriptors import Selection
from shardline.artifacts.run import Run, SourceRun
from shardline.labels.classes import Classes
from shardline.reasons import Reason
from shardline.wording import counted, some


def notices_of(run: Run, selected: Selection, classes: Classes, labels: list[str]) -> list[str]:
    notices = [source.named(text) for source in run.sources.values() for text in _of_feed(source, selected)]
    notices += _of_erasure(run)
    if empty := [uri for cleaned in run.cleaned for uri, count in cleaned.records.items() if not count]:
        notices.append(f"Passed over, with no records: {some(empty)}.")
    if unknown := sum((Counter(unit.unknown_keys) for unit, _ in run.units), Counter[str]()):
        listed = some([f"{key[:40]!r} ({count:,})" for key, count in sorted(unknown.items())])
        notices.append(f"These keys had no effect on what is trained: {listed}. To leave a turn out, give it weight 0.")
    if merged := [" = ".join(map(repr, spellings)) for spellings in classes.merged().values()]:
        notices.append(f"Labels that differ only by case or a final .0 are one class: {some(merged)}.")
    declared = classes.declared
    if declared and list(classes.ids(labels).values()) != list(range(len(declared))):
        notices.append("task.labels is not in id order, since published ids never change. Go by class_weights.json.")
    if (
        not declared
        and "0" in labels
        and (moved := [n for at, n in enumerate(labels) if n.isdecimal() and n != str(at)])
    ):
        notices.append(
            f"These labels are not their own ids: {some(moved)}. Go by class_weights.json; or, in a new dataset, "
            "list them in task.labels. Classification takes any stand-in for no label in task.unlabelled."
        )
    limit = run.plan.tokenizer.model_max_length
    if limit and run.plan.max_length > limit:
        notices.append(f"tokenizer.max_length is {run.plan.max_length}, but the model states a limit of {limit}.")
    return notices


def _of_feed(run: SourceRun, selected: Selection) -> Iterator[str]:
    source = run.spec.source
    if source.dated and all(bundle.day != run.plan.data_date for bundle in run.plan.bundles):
        yield f"There are no files for {run.plan.data_date}."
    if repeated := selected.repeated_days.get(run.name):
        yield (
            f"The source looks like snapshots: its last day has most texts of {repeated} again. If each "
            "day is the whole table, set source.snapshots to true, or rows that were deleted from it stay."
        )
    if unseen := [name for name in source.deleted_when if name not in run.columns]:
        yield f"No file has a column {unseen[0]!r} yet, so nothing is deleted. Check source.deleted_when."
    waiting = sum(unit.set_aside.get(Reason.AWAITING_LABEL, 0) for unit in run.own(selected.units))
    if waiting and (unused := selected.labels_without_text.get(run.name)) and not source.window_days:
        yield (
            f"There is no text for {counted(unused, 'label')}, and no label for "
            f"{counted(waiting, 'text')}. Check how source.label_files spells keys."
        )


def _of_erasure(run: Run) -> Iterator[str]:
    erasure, base = run.plan.erasure, run.base
    before = base.erasure if base else None
    if not erasure or (before and before.listed == erasure.listed):
        return
    erased = sum(unit.counts.set_aside.get(Reason.ERASED, 0) for unit, _ in run.units)
    fewer = base.rows.set_aside.get(Reason.ERASED, 0) - erased if base and base.data_date <= run.plan.data_date else 0
    if fewer > 0:
        yield (
            f"clean.erase: {fewer:,} records that were erased are read again, unless their days have gone. "
            "A value must stay in the list for as long as raw files have it."
        )
    if erasure.values and not erased:
        yield f"clean.erase: no record has any of the {erasure.values:,} values in its {erasure.column!r}."
