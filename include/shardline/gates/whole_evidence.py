"""Sets the version that a run has made beside its spec and `latest`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from functools import partial

from shardline.artifacts.descriptors import UnitSelection
from shardline.artifacts.run import SourceRun
from shardline.catalog.manifest import Manifest, TokenStats, UnitRecord
from shardline.gates.whole import Clusters, Spelling, Whole
from shardline.guards.lost_days import lost_days, still_wanted
from shardline.reasons import Reason
from shardline.spec.base import SPLITS, SplitName

_ACCOUNTED = Reason.DELETED, Reason.ERASED
"""The input itself asks that such a row go."""
_REPLACED = Reason.DUPLICATE, Reason.LABEL_CONFLICT, Reason.NEAR_DUPLICATE, Reason.SUPERSEDED
"""Another row stands for one that is set aside so."""


def whole_evidence(run: SourceRun, version: Manifest, selections: Sequence[UnitSelection]) -> Whole:
    manifest = version.of_source(run.name) or version
    base = run.base and run.base.input_of(labels=False)
    wanted = _shares_still_wanted(run, base) if base else {}
    before = [unit for unit in base.units if unit.day in wanted] if base else []
    kept_before, kept_now = _by_day(before), _by_day(manifest.units)
    newly_replaced = _by_day(manifest.units, _REPLACED) - _by_day(before, _REPLACED)
    due = Counter({day: round(rows * wanted[day]) for day, rows in kept_before.items()})
    due -= _by_day(manifest.units, _ACCOUNTED) - _by_day(before, _ACCOUNTED)
    gone = due - kept_now - newly_replaced
    if base and run.spec.source.snapshots:
        due, gone = _due_of_snapshot(base, manifest), Counter()
    pair, source = run.spec.task.pair, run.spec.source
    text_record_before = (
        base.spec["source"].get("text_record") if base and run.plan.shard_schema.examples_continue else None
    )
    return Whole(
        day=manifest.data_date,
        latest=base.id if base else None,
        newest=run.newest.id if run.newest else None,
        splits=manifest.splits,
        set_aside=manifest.rows.set_aside,
        rows_due=max(due.total() - _taken_over(run, version, manifest), 0),
        # Days cannot be matched if the source has gained or lost its {date}.
        gone_by_day=gone if source.dated == any(due) else {},
        more_set_aside=Counter(manifest.rows.set_aside) - Counter(base.rows.set_aside if base else {}),
        ratios={split: ratio for split, ratio in run.spec.ratios.items() if ratio},
        held_out=[split for split in SPLITS[1:] if _must_be_filled(run, split)],
        group_by=run.spec.split.group_by if run.spec.split.group_by in run.columns else None,
        clusters=partial(_clusters, run, selections),
        pair=pair if pair and pair[0] == run.spec.split.group_by else (),
        spellings=_spellings(run, manifest),
        was_read_by_line=text_record_before == "line" and source.text_record is None,
    )


def _taken_over(run: SourceRun, version: Manifest, own: Manifest) -> int:
    """How many of a source's rows have become repeats of rows that other sources have gained."""
    if not (run.base and run.whole.base):
        return 0
    gained = (version.rows.kept - own.rows.kept) - (run.whole.base.rows.kept - run.base.rows.kept)
    replaced = _by_day(own.units, _REPLACED).total() - _by_day(run.base.units, _REPLACED).total()
    return max(min(gained, replaced), 0)


def _due_of_snapshot(base: Manifest, manifest: Manifest) -> Counter[date | None]:
    """A table's rows, whatever their day. An earlier table may be any size."""
    asked = Reason.ERASED, Reason.TOMBSTONE
    now, before = (_by_day(each.units, asked).total() for each in (manifest, base))
    return +Counter[date | None](
        {None: base.rows.kept - max(now - before, 0) if base.data_date <= manifest.data_date else 0}
    )


def _spellings(run: SourceRun, manifest: Manifest) -> list[Spelling]:
    by_bundle: dict[str, list[TokenStats]] = defaultdict(list)
    for unit in manifest.units:
        by_bundle[unit.bundle_key].append(unit.tokens)
    files = {bundle.key: [file.uri for file in bundle.files] for bundle in run.plan.bundles}
    return [
        Spelling(
            files[key],
            examples=sum(each.examples for each in stats),
            spelled=sum(each.spelled for each in stats),
            tokens=frozenset(token for each in stats for token in each.spelled_tokens),
        )
        for key, stats in by_bundle.items()
    ]


def _by_day(units: Iterable[UnitRecord], reasons: Sequence[Reason] = ()) -> Counter[date | None]:
    """Rows kept, or else those set aside for some reasons."""
    rows: Counter[date | None] = Counter()
    for unit in units:
        rows[unit.day] += sum(unit.rows.set_aside.get(each, 0) for each in reasons) if reasons else unit.rows.kept
    return rows


def _shares_still_wanted(run: SourceRun, base: Manifest) -> dict[date | None, float]:
    """The share of each published day that the spec still asks for, by the bytes of its files."""
    source, data_date = run.spec.source, run.plan.data_date
    dropped = lost_days(source, data_date, base, (bundle.day for bundle in run.plan.bundles if not bundle.labels))
    published, wanted = Counter[date | None](), Counter[date | None]()
    for sizes, files in ((published, base.sources), (wanted, still_wanted(source, data_date, base))):
        for file in files:
            sizes[file.day] += file.size
    return {day: size / published[day] for day, size in wanted.items() if size and day not in dropped}


def _must_be_filled(run: SourceRun, split: SplitName) -> bool:
    """Whether a split that is held out must have rows. Not if the build's days end before the split's begin."""
    spec, plan = run.spec, run.plan
    if split != "train" and (first := spec.split.from_date.get(split)):
        return first <= max((bundle.day for bundle in plan.bundles if bundle.day), default=plan.data_date)
    if not (spec.source.splits or {}).get(split):
        return False
    had_it = run.base is not None and split in run.base.splits and run.base.data_date <= plan.data_date
    return had_it or any(bundle.split == split for bundle in plan.bundles)


def _clusters(run: SourceRun, selections: Sequence[UnitSelection]) -> Clusters:
    import numpy as np

    from shardline.fingerprints.schema import Fingerprint
    from shardline.storage.arrow_files import decode_table

    drawn = [number for number, split in enumerate(SPLITS) if run.spec.ratios[split]]
    keys = []
    for (unit, _), selection in zip(run.units, selections, strict=True):
        if unit.counts.kept:
            fingerprints, fates = (
                decode_table(run.artifacts.get(path)) for path in (unit.fingerprints, selection.fates)
            )
            column = fingerprints[Fingerprint.SPLIT_KEY if run.spec.split.group_by else Fingerprint.PROMPT].to_numpy()
            keys.append(column[np.isin(fates["fate"].to_numpy(), drawn)])
    sizes = np.unique_counts(np.concatenate(keys)).counts.astype(float)
    return Clusters(len(sizes), float(sizes.sum() ** 2 / (sizes @ sizes)))
