"""`check`: put the version together, and prove that it adds up."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import accumulate, starmap

from shardline.artifacts import keys
from shardline.artifacts.cache import CacheLost
from shardline.artifacts.descriptors import (
    Bundle,
    FilePack,
    Rejected,
    Selection,
    Tokenized,
    TokenizeJob,
    TokenizePlan,
    UnitSelection,
)
from shardline.artifacts.run import PlacedUnit, Run, SourceRun, log
from shardline.catalog.manifest import (
    FIRST,
    SOURCES,
    ClassWeights,
    Manifest,
    MixedSource,
    RecordFile,
    RowCounts,
    Shard,
    SourceFile,
    Span,
    UnitRecord,
    Verdict,
)
from shardline.catalog.shares import portions
from shardline.catalog.version import read_table_file
from shardline.errors import InputError
from shardline.frozen import key_of
from shardline.gates import OUTPUT_GATES, VALUE_GATES, judge, judge_version, of_source
from shardline.gates.daily_evidence import output_evidence
from shardline.gates.failing import require_passed
from shardline.gates.value_evidence import value_evidence
from shardline.gates.whole import low_quality
from shardline.gates.whole_evidence import whole_evidence
from shardline.guards.columns import lacking, notices_of_lacking
from shardline.guards.pairs import check_pairs
from shardline.labels.weights import weigh_classes
from shardline.reasons import Reason, explained
from shardline.spec.base import SPLITS, SplitName
from shardline.spec.mix import Mix
from shardline.stages.tokenize import kernels_trusted, tokenize
from shardline.wording import counted, some

_REPEATS = Reason.DUPLICATE, Reason.NEAR_DUPLICATE, Reason.LABEL_CONFLICT


def check(run: Run, work: TokenizePlan) -> Manifest:
    if not (trusted := kernels_trusted(run)):  # other tasks may have finished before the mismatch was seen
        if work.carried:
            raise CacheLost("A kernel failed its check, so shards that it made earlier cannot stay. Start a new build.")
        tokenize(run, work, range(len(work.jobs)))
    tokenized = run.artifacts.require(Tokenized, [job.key_for(trusted) for job in work.jobs])
    (selected,) = run.artifacts.require(Selection, [work.selection])
    run.artifacts.find(FilePack, selected.packs)  # so that the memo lists them
    selections = selected.units
    moved = run.artifacts.require(Tokenized, [job.key for job in work.carried])
    carried = [(_last_bundle(run.sources[job.source]), done) for job, done in zip(work.carried, moved, strict=True)]
    units = [*map(_record, run.units, work.jobs, tokenized, strict=True), *starmap(_carried, carried)]
    verdicts = [verdict for source in run.sources.values() for verdict in _judge_output(source, units, work.gates)]
    require_passed(run, verdicts)
    if not any(shard.split == "train" for done in (*moved, *tokenized) for shard in done.shards):
        reasons = _total(done.set_aside for done in tokenized)
        raise InputError(f"No training row is left after tokenizing: {explained(reasons)}")
    weights = _class_weights(run, work, selections, [*moved, *tokenized])

    plan = run.plan
    shards, rejects = _tables(run, work, tokenized, carried)
    sources = [
        SourceFile(
            uri=file.uri,
            size=file.entry.size,
            pin=file.entry.pin,
            day=file.day,
            labels=bundle.labels,
            source=bundle.source,
        )
        for bundle in plan.bundles
        for file in bundle.files
    ]
    # A consent to move rows is used up only by a new version, even if no row has moved.
    occasion = [] if run.splits_since == FIRST else [run.splits_since]
    # And `gc` learns what to erase from the newest version, even if that had none of it.
    occasion += [plan.erasure.listed] if plan.erasure else []
    subjects = [unit.subjects for unit, _ in run.units if unit.subjects]
    content = key_of(keys.content_settings(run.spec), plan.tokenizer.hash, sources, shards, rejects, weights, *occasion)
    mix = {
        name: MixedSource(share=share, cleaning=plan.cleanings[name], lacks=lacking(run, name))
        for name, share in _shares(run).items()
    }
    manifest = Manifest(
        **dict(plan.shard_schema),
        id=f"{plan.data_date}-{content[:12]}",
        name=run.spec.name,
        data_date=plan.data_date,
        planned_at=plan.planned_at,
        spec=run.spec.model_dump(mode="json"),
        cleaning=plan.cleanings.get(""),
        mix=mix,
        needs=[SOURCES] if mix else [],
        split_settings=work.split_settings,
        splits_since=run.splits_since,
        tokenizer=plan.tokenizer,
        max_length=plan.max_length,
        labels=work.labels,
        rows=RowCounts(
            read=sum(unit.counts.read for unit, _ in run.units),
            kept=sum(unit.rows.kept for unit in units),
            set_aside=_total(unit.rows.set_aside for unit in units),
        ),
        rewritten=_total(unit.rewritten for unit, _ in run.units),
        class_weights=weights,
        engines=_total(done.engines for done in tokenized),
        gates=verdicts,
        notices=work.notices
        + _notices(weights, trusted, units)
        + [each.named(text) for each in run.sources.values() for text in check_pairs(each, each.own(selections))],
        seconds={
            "plan and clean": round((work.selected_at - plan.planned_at).total_seconds() - work.select_seconds, 2),
            "select": round(work.select_seconds, 2),
            "tokenize": round((datetime.now(UTC) - work.selected_at).total_seconds(), 2),
        },
        shards=shards,
        rejects=rejects,
        units=units,
        sources=sources,
        erasure=plan.erasure and plan.erasure.model_copy(update={"subjects": subjects}),
    )
    _prove_accounts(manifest)
    notices = [*notices_of_lacking(run), *_lost_to_untrained(run, manifest)]
    for source in run.sources.values():
        whole = whole_evidence(source, manifest, source.own(selections))
        verdicts += of_source(source, judge_version(whole, run.spec.gates, source.base))
        if most_rows := low_quality(whole, limit=0.5):
            notices.append(source.named(f"{most_rows.text}."))
    require_passed(run, verdicts, manifest)
    manifest = manifest.model_copy(update={"gates": verdicts, "notices": notices + manifest.notices})
    run.artifacts.save_memo(manifest.id, plan.bundles)
    log.info(f"check: {manifest.rows.read:,} records are accounted for")
    return manifest


def _judge_output(run: SourceRun, units: list[UnitRecord], earlier: list[Verdict]) -> list[Verdict]:
    units = [unit for unit in units if unit.source == run.name]
    earlier = [verdict for verdict in earlier if verdict.source == run.name]
    verdicts = judge(OUTPUT_GATES, output_evidence(run, units), run.spec.gates, earlier)
    if any(unit.tokens.values for unit in units):  # in place of the verdicts on classes, of which there are none
        others = [verdict for verdict in verdicts if verdict.gate not in VALUE_GATES]
        verdicts = judge(VALUE_GATES, value_evidence(run, units), run.spec.gates, earlier=others)
    return of_source(run, verdicts)


def _tables(
    run: Run, work: TokenizePlan, tokenized: list[Tokenized], carried: list[tuple[Bundle, Tokenized]]
) -> tuple[list[Shard], list[RecordFile]]:
    """The version's shards and files of rejects, each with the span of its unit."""
    wanted = [job.rejects_key for job in work.jobs if job.rejects_key]
    rejected = dict(zip(wanted, run.artifacts.require(Rejected, wanted), strict=True))
    starts = accumulate((len(bundle.files) for bundle in run.plan.bundles), initial=0)
    first_file = dict(zip((bundle.key for bundle in run.plan.bundles), starts, strict=False))
    shards, rejects = [_placed(shard, bundle, None) for bundle, done in carried for shard in done.shards], []
    for (unit, bundle), job, done in zip(run.units, work.jobs, tokenized, strict=True):
        first, source = first_file[bundle.key], run.sources[bundle.source]
        span = Span(files=(first, first + len(bundle.files) - 1), lines=unit.lines)
        # Once it is carried over, a snapshot's shard may have rows of any of its files.
        place = (_last_bundle(source), None) if source.spec.source.snapshots else (bundle, span)
        shards += [_placed(shard, *place) for shard in done.shards]
        files = [*unit.rejects, *(rejected[job.rejects_key].rejects if job.rejects_key else ()), *done.rejects]
        rejects += [RecordFile(**file.model_dump(), span=span) for file in files]
    return shards, rejects


def _placed(shard: Shard, bundle: Bundle, span: Span | None) -> Shard:
    return shard.model_copy(update={"day": bundle.day, "span": span, "source": bundle.source})


def _record(placed: PlacedUnit, job: TokenizeJob, done: Tokenized) -> UnitRecord:
    (unit, bundle), selection = placed, job.selection
    kept = sum(shard.examples for shard in done.shards)
    set_aside = _total([unit.counts.set_aside, selection.set_aside, done.set_aside])
    return UnitRecord(
        bundle_key=bundle.key,
        day=bundle.day,
        rows=RowCounts(read=kept + sum(set_aside.values()), kept=kept, set_aside=set_aside),
        classes=sum(_class_counts(job, selection).values(), Counter[int]()),
        tokens=done.tokens,
        labels=bundle.labels,
        source=bundle.source,
    )


def _carried(bundle: Bundle, done: Tokenized) -> UnitRecord:
    """Rows that are carried over count apart from their units, but for their classes."""
    rows = sum(shard.examples for shard in done.shards)
    counts = RowCounts(read=rows, kept=rows, set_aside={})
    return UnitRecord(
        bundle_key=bundle.key, day=bundle.day, rows=counts, classes={}, tokens=done.tokens, source=bundle.source
    )


def _last_bundle(run: Run) -> Bundle:
    return next(bundle for bundle in reversed(run.plan.bundles) if not bundle.labels)


def _class_counts(job: TokenizeJob, selection: UnitSelection) -> dict[SplitName, Counter[int]]:
    counts = {split: Counter[int]() for split in SPLITS}
    for split, spellings in selection.labels.items():
        for spelling, count in spellings.items():
            counts[split][job.label_ids[spelling]] += count
    return counts


def _total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()).most_common())


def _class_weights(
    run: Run, work: TokenizePlan, selections: list[UnitSelection], tokenized: list[Tokenized]
) -> ClassWeights | None:
    if not (schema := run.plan.shard_schema).has_classes:
        return None
    counts = {split: [0] * len(work.labels) for split in SPLITS}
    by_unit = map(_class_counts, work.jobs, selections, strict=True)
    for of_unit in (done.token_classes for done in tokenized) if schema.classes_by_token else by_unit:
        for split, classes in of_unit.items():
            for number, count in classes.items():
                counts[split][number] += count
    rows = sum(selection.kept["train"] for selection in selections) if schema.multi_label else None
    weights = weigh_classes(work.labels, counts, run.spec.balance, run.spec.split.seed, rows)
    if all(share is None for share in _shares(run).values()):
        return weights
    sizes = {name: sum(each.kept["train"] for each in source.own(selections)) for name, source in run.sources.items()}
    mixed, parts = [0.0] * len(work.labels), portions(sizes, {name: _shares(run)[name] for name in sizes})
    for job in work.jobs:
        for number, count in _class_counts(job, job.selection)["train"].items():
            mixed[number] += count * parts[job.source].repeats
    loaded = weigh_classes(work.labels, counts | {"train": list(map(math.ceil, mixed))}, run.spec.balance, 0, rows)
    return loaded.model_copy(update={"counts": weights.counts, "weights_unmixed": weights.weights})


def _shares(run: Run) -> dict[str, float | None]:
    return {name: each.share for name, each in run.spec.sources.items()} if isinstance(run.spec, Mix) else {}


def _notices(weights: ClassWeights | None, kernels_trusted: bool, units: list[UnitRecord]) -> list[str]:
    notices = [] if kernels_trusted else ["A kernel failed its check, so the reference tokenized every row."]
    if weights and (
        untrained := [repr(n) for n, rows in zip(weights.labels, weights.counts["train"], strict=True) if not rows]
    ):
        notices.append(f"No training row, and so weight 0, for {some(untrained)}.")
    examples = sum(unit.tokens.examples for unit in units)
    sides = [{name: side.truncated for name, side in unit.tokens.sides.items()} for unit in units]
    for name, cut in (_total(sides) or {"example": sum(unit.tokens.truncated for unit in units)}).items():
        if cut > examples / 4:
            key = "task.max_output_length" if name == "output" else "tokenizer.max_length"
            notices.append(f"{cut / examples:.0%} of the {name}s reach {key}, where they are cut.")
    if (too_long := sum(unit.rows.set_aside.get(Reason.OVER_MAX_LENGTH, 0) for unit in units)) > examples / 20:
        notices.append(f"{too_long:,} examples are set aside as longer than tokenizer.max_length.")
    return notices


def _lost_to_untrained(run: Run, manifest: Manifest) -> Iterator[str]:
    """Shares decide no repeat, or changing one would change shards. So a source with none may keep another's rows."""
    untrained = {name for name, source in manifest.mix.items() if source.share == 0}
    if not untrained or not any(reason in manifest.rows.set_aside for reason in _REPEATS):
        return
    import pyarrow as pa
    import pyarrow.compute as pc

    from shardline.catalog.rejects import decode_rejects

    files = pa.array([file.uri for file in manifest.sources if file.source in untrained], pa.string())
    is_lost = pc.field("reason").isin(_REPEATS) & ~pc.field("file").isin(files)
    is_lost &= pc.field("beaten_by", "file").isin(files)
    if lost := sum(len(decode_rejects(read_table_file(run.store, each)).filter(is_lost)) for each in manifest.rejects):
        yield (
            f"Set aside as repeats of rows of {some(sorted(untrained))}, whose share is 0, and so not trained on: "
            f"{counted(lost, 'row')} of other sources. To train on them, take that source out, or list it last if "
            "its days are no earlier."
        )


def _prove_accounts(manifest: Manifest) -> None:
    rows, recorded = manifest.rows, sum(file.rows for file in manifest.rejects)
    if not rows.read - rows.kept == sum(rows.set_aside.values()) == recorded:
        raise AssertionError(f"The rows do not add up ({rows}, {recorded} rejects stored). This is a bug in Shardline.")
