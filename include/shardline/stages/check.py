"""`check`: put the version together, and prove that it adds up."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from shardline.artifacts import keys
from shardline.artifacts.descriptors import (
    FingerprintPack,
    Selection,
    Tokenized,
    TokenizeJob,
    TokenizePlan,
    UnitSelection,
)
from shardline.artifacts.run import PlacedUnit, Run, log
from shardline.catalog.manifest import FIRST, ClassWeights, Manifest, RowCounts, SourceFile, UnitRecord
from shardline.errors import InputError
from shardline.frozen import key_of
from shardline.gates import INPUT_GATES, OUTPUT_GATES, judge, judge_version
from shardline.gates.daily_evidence import output_evidence
from shardline.gates.failing import require_passed
from shardline.gates.whole_evidence import whole_evidence
from shardline.guards.pairs import check_pairs
from shardline.labels.weights import weigh_classes
from shardline.reasons import Reason, explained
from shardline.spec.base import SPLITS
from shardline.stages.tokenize import kernels_trusted, tokenize
from shardline.wording import some


def check(run: Run, work: TokenizePlan) -> Manifest:
    if not (trusted := kernels_trusted(run)):  # other tasks may have finished before the mismatch was seen
        tokenize(run, work, range(len(work.jobs)))
    tokenized = run.artifacts.require(Tokenized, [job.key_for(trusted) for job in work.jobs])
    (selected,) = run.artifacts.require(Selection, [work.selection])
    run.artifacts.find(FingerprintPack, selected.packs)  # so that the memo lists them
    choices = selected.choices
    units = list(map(_record, run.units, work.jobs, choices, tokenized, strict=True))
    verdicts = judge(OUTPUT_GATES, output_evidence(run, units), run.spec.gates)
    verdicts = work.gates + [each for each in verdicts if each.day or each.gate not in INPUT_GATES]
    require_passed(run, verdicts)
    if not any(shard.split == "train" for done in tokenized for shard in done.shards):
        reasons = _total(done.set_aside for done in tokenized)
        raise InputError(f"No training row is left after tokenizing: {explained(reasons)}")
    weights = _class_weights(run, work, choices)

    plan = run.plan
    shards = [
        shard.model_copy(update={"day": bundle.day})
        for done, (_, bundle) in zip(tokenized, run.units, strict=True)
        for shard in done.shards
    ]
    rejects = [file for job, done in zip(work.jobs, tokenized, strict=True) for file in job.unit.rejects + done.rejects]
    files = [file for bundle in plan.bundles for file in bundle.files]
    sources = [SourceFile(uri=file.uri, size=file.entry.size, pin=file.entry.pin, day=file.day) for file in files]
    # A consent to move rows is used up only by a new version, even if no row has moved.
    placing = [] if run.splits_since == FIRST else [run.splits_since]
    content = key_of(keys.content_settings(run.spec), plan.tokenizer.hash, sources, shards, rejects, weights, *placing)
    manifest = Manifest(
        **dict(plan.shard_schema),
        id=f"{plan.data_date}-{content[:12]}",
        name=run.spec.name,
        data_date=plan.data_date,
        planned_at=plan.planned_at,
        spec=run.spec.model_dump(mode="json"),
        cleaning=plan.cleaning,
        split_settings=work.split_settings,
        splits_since=run.splits_since,
        tokenizer=plan.tokenizer,
        max_length=plan.max_length,
        labels=work.labels,
        rows=RowCounts(
            read=sum(unit.rows.read for unit in units),
            kept=sum(unit.rows.kept for unit in units),
            set_aside=_total(unit.rows.set_aside for unit in units),
        ),
        rewritten=_total(unit.rewritten for unit, _ in run.units),
        class_weights=weights,
        engines=_total(done.engines for done in tokenized),
        gates=verdicts,
        notices=work.notices + _notices(weights, trusted, units) + check_pairs(run, choices),
        seconds={
            "plan and clean": round((work.selected_at - plan.planned_at).total_seconds() - work.select_seconds, 2),
            "select": round(work.select_seconds, 2),
            "tokenize": round((datetime.now(UTC) - work.selected_at).total_seconds(), 2),
        },
        shards=shards,
        rejects=rejects,
        units=units,
        sources=sources,
    )
    _prove_accounts(manifest)
    verdicts += judge_version(whole_evidence(run, manifest, choices), run.spec.gates, run.base)
    require_passed(run, verdicts, manifest)
    manifest = manifest.model_copy(update={"gates": verdicts})
    run.artifacts.save_memo(manifest.id, plan.bundles)
    log.info(f"check: {manifest.rows.read:,} records are accounted for")
    return manifest


def _record(placed: PlacedUnit, job: TokenizeJob, choice: UnitSelection, done: Tokenized) -> UnitRecord:
    unit, bundle = placed
    kept, set_aside = sum(shard.examples for shard in done.shards), _total([unit.counts.set_aside, done.set_aside])
    classes: Counter[int] = Counter()
    for spellings in choice.labels.values():
        for spelling, count in spellings.items():
            classes[job.label_ids[spelling]] += count
    rows = RowCounts(read=unit.counts.read, kept=kept, set_aside=set_aside)
    return UnitRecord(bundle_key=bundle.key, day=bundle.day, rows=rows, classes=classes, tokens=done.tokens)


def _total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()).most_common())


def _class_weights(run: Run, work: TokenizePlan, choices: list[UnitSelection]) -> ClassWeights | None:
    if not (schema := run.plan.shard_schema).has_classes:
        return None
    counts = {split: [0] * len(work.labels) for split in SPLITS}
    for job, choice in zip(work.jobs, choices, strict=True):
        for split, spellings in choice.labels.items():
            for spelling, count in spellings.items():
                counts[split][job.label_ids[spelling]] += count
    rows = sum(choice.kept["train"] for choice in choices) if schema.multi_label else None
    return weigh_classes(work.labels, counts, run.spec.balance, run.spec.split.seed, rows)


def _notices(weights: ClassWeights | None, kernels_trusted: bool, units: list[UnitRecord]) -> list[str]:
    notices = [] if kernels_trusted else ["A kernel failed its check, so the reference tokenized every row."]
    if weights and (
        untrained := [repr(n) for n, rows in zip(weights.labels, weights.counts["train"], strict=True) if not rows]
    ):
        notices.append(f"No training row, and so weight 0, for {some(untrained)}.")
    cut, examples = sum(unit.tokens.truncated for unit in units), sum(unit.tokens.examples for unit in units)
    if cut > examples / 4:
        notices.append(f"{cut / examples:.0%} of the examples reach tokenizer.max_length, where they are cut.")
    if (too_long := sum(unit.rows.set_aside.get(Reason.OVER_MAX_LENGTH, 0) for unit in units)) > examples / 20:
        notices.append(f"{too_long:,} examples are set aside as longer than tokenizer.max_length.")
    return notices


def _prove_accounts(manifest: Manifest) -> None:
    rows, recorded = manifest.rows, sum(file.rows for file in manifest.rejects)
    if not rows.read - rows.kept == sum(rows.set_aside.values()) == recorded:
        raise AssertionError(f"The rows do not add up ({rows}, {recorded} rejects stored). This is a bug in Shardline.")
