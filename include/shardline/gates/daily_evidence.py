"""Sets a run's new input beside the published version's, a day at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from itertools import pairwise
from operator import attrgetter

from shardline.artifacts.descriptors import Bundle, UnitSelection
from shardline.artifacts.run import SourceRun
from shardline.catalog.manifest import UnitRecord
from shardline.gates.evidence import Evidence, NewLabels, Tally
from shardline.guards.settings import built_with_same, cleaned_alike
from shardline.labels.classes import fold_label
from shardline.reasons import ADVICE, TEMPLATE_FAULTS, Reason
from shardline.spec import Spec
from shardline.wording import some

RECENT_DAYS = 7
_DAYS_TO_BE_DAILY = 7
_TASK_AS_READ = attrgetter("task.cleaning_settings")


class _Days(dict[date, Evidence]):
    def __init__(self, run: SourceRun) -> None:
        self._plan = run.plan
        self.published: dict[date, Tally] = defaultdict(Tally)
        labels = list(map(fold_label, run.published_labels))
        for unit in run.base.input_of(labels=False).units if run.base else ():
            _add(tally := self.published[unit.day or date.min], unit)
            for number, count in unit.classes.items():
                tally.classes[labels[number]] += count

    def of(self, day: date | None) -> Evidence:
        if (key := day or self._plan.data_date) not in self:
            earlier = sorted(each for each in self.published if each < key)[-RECENT_DAYS:]
            complete = key < self._plan.planned_at.date()
            self[key] = Evidence(key, recent=[self.published[each] for each in earlier], complete=complete)
        return self[key]

    def in_order(self) -> list[Evidence]:
        return [self[day] for day in sorted(self)]


def _add(tally: Tally, unit: UnitRecord) -> None:
    tally.records += unit.rows.read
    tally.examples += unit.tokens.examples
    tally.tokens += unit.tokens.tokens
    tally.squares += sum(count * length**2 for length, count in unit.tokens.lengths.items())
    tally.unknown += unit.tokens.unknown
    tally.too_long += unit.rows.set_aside.get(Reason.OVER_MAX_LENGTH, 0)
    tally.truncated += unit.tokens.truncated
    for name, side in unit.tokens.sides.items():
        tally.known_by_side[name] += side.known
        tally.unknown_by_side[name] += side.unknown


def input_evidence(run: SourceRun, selections: Sequence[UnitSelection], new_labels: list[str]) -> list[Evidence]:
    days = _Days(run)
    _count_new_records(run, days)
    _count_volumes_and_classes(run, days, selections)
    _count_missing_days(run, days)
    if new_labels:
        weights = run.base.class_weights if run.base else None
        sizes = list(map(sum, zip(*weights.counts.values(), strict=True))) if weights else []
        rows = (
            sum(day.new.classes.total() for day in days.values())
            if weights
            else sum(sum(selection.kept.values()) for selection in selections)
        )
        days.of(max(days, default=None)).new_labels = NewLabels(new_labels, rows, run.published_labels, sizes)
    return days.in_order()


def _published_files(run: SourceRun, settings: Callable[[Spec], object]) -> set[tuple[str, str]]:
    """The files of `latest`, with their pins. None if these settings have changed, as they give other rows."""
    if run.base is None or not built_with_same(settings, run.base, run.spec):
        return set()
    return {(file.uri, file.pin) for file in run.base.sources}


def _is_new(bundle: Bundle, published: set[tuple[str, str]]) -> bool:
    return any((file.uri, file.entry.pin) not in published for file in bundle.files)


def comparable_files(run: SourceRun) -> set[tuple[str, str]]:
    """Those of `latest`, if its labels were read as they are now."""
    return _published_files(run, _TASK_AS_READ)


def changed_days(run: SourceRun, published: set[tuple[str, str]]) -> set[date | None]:
    return {bundle.day for bundle in run.plan.bundles if _is_new(bundle, published) and not bundle.labels}


def replaced_days(run: SourceRun) -> set[date | None]:
    """Those with a published file that has changed or gone."""
    present = {(file.uri, file.entry.pin) for bundle in run.plan.bundles for file in bundle.files}
    return {file.day for file in run.base.sources if (file.uri, file.pin) not in present} if run.base else set()


def _count_volumes_and_classes(run: SourceRun, days: _Days, selections: Sequence[UnitSelection]) -> None:
    changed = changed_days(run, published := comparable_files(run))
    for bundle, cleaned in zip(run.plan.bundles, run.cleaned, strict=True):
        if bundle.day in changed and not bundle.labels and bool(bundle.day) == run.spec.source.dated:
            evidence = days.of(bundle.day)
            evidence.day_records = (evidence.day_records or 0) + sum(cleaned.records.values())
            evidence.dated = run.spec.source.dated
    if run.spec.source.label_files:
        if published:
            _count_late_labels(run, days, selections)
        return
    for (_, bundle), selection in zip(run.units, selections, strict=True):
        if published and bundle.day in changed:
            for spelling, count in sum(map(Counter, selection.labels.values()), Counter[str]()).items():
                days.of(bundle.day).new.classes[fold_label(spelling)] += count
    # Where files were only added to a day, its published rows must not dilute theirs.
    for day in changed - replaced_days(run):
        days.of(day).new.classes -= days.published.get(day or date.min, Tally()).classes


def _count_late_labels(run: SourceRun, days: _Days, selections: Sequence[UnitSelection]) -> None:
    """Labels come for the rows of any day. Corrections cancel out, and are judged only beside many new labels."""
    now, before = Counter[str](), Counter[str]()
    for spellings in (each for selection in selections for each in selection.labels.values()):
        for spelling, count in spellings.items():
            now[fold_label(spelling)] += count
    for day in {bundle.day or date.min for bundle in run.plan.bundles} & days.published.keys():
        before += days.published[day].classes
    if now.total() - before.total() > (before - now).total():
        evidence = days.of(None)
        evidence.new.classes, evidence.recent = now - before, evidence.recent or [Tally(classes=before)]


def _count_new_records(run: SourceRun, days: _Days) -> None:
    """Count new records and faults by file, since a bundle may mix one bad new file with many good old ones."""
    alike = run.base and cleaned_alike(run.base, run.spec, run.plan.cleaning)
    published = _published_files(run, _TASK_AS_READ) if alike else set()
    examples: dict[date, list[str]] = defaultdict(list)
    for bundle, cleaned in zip(run.plan.bundles, run.cleaned, strict=True):
        for file in bundle.files:
            if (file.uri, file.entry.pin) not in published:
                evidence = days.of(bundle.day)
                evidence.new.records += cleaned.records.get(file.uri, 0)
                if faults := cleaned.faults.get(file.uri):
                    evidence.faulty += faults.count
                    examples[evidence.day].append(f"{file.uri}, line {faults.first_line}: {faults.first_reason}")
                    evidence.examples_of_faults = evidence.examples_of_faults or ADVICE.get(faults.first_reason, "")
    for day, shown in examples.items():
        days[day].examples_of_faults = f"{some(shown)}. {days[day].examples_of_faults}".rstrip(". ")


def _count_missing_days(run: SourceRun, days: _Days) -> None:
    published = sorted(day for day in days.published if day != date.min)[-_DAYS_TO_BE_DAILY:]
    if not run.base or len(published) < _DAYS_TO_BE_DAILY or (published[-1] - published[0]).days > 2 * len(published):
        return
    present = sorted({bundle.day for bundle in run.plan.bundles if bundle.day and not bundle.labels})
    for before, after in pairwise([*present, run.plan.data_date + timedelta(1)]):
        if after > published[-1] and (day := min(after, run.plan.data_date)) > run.base.data_date:
            evidence = days.of(day)
            evidence.missing_days = max(evidence.missing_days or 0, (after - before).days - 1)


def output_evidence(run: SourceRun, units: Sequence[UnitRecord]) -> list[Evidence]:
    days, base, plan = _Days(run), run.base, run.plan
    same_tokens = base and (base.tokenizer.hash, base.max_length) == (plan.tokenizer.hash, plan.max_length)
    if not (published := _published_files(run, lambda spec: spec.task.departures()) if same_tokens else set()):
        days.published.clear()
    new = {bundle.key for bundle in plan.bundles if _is_new(bundle, published)}
    for unit in units:
        if unit.bundle_key in new:
            _add((evidence := days.of(unit.day)).new, unit)
            for reason in TEMPLATE_FAULTS:
                if count := unit.rows.set_aside.get(reason):
                    evidence.faulty += count
                    evidence.examples_of_faults = f"{reason}. {ADVICE[reason]}".rstrip(".")
    return days.in_order()
