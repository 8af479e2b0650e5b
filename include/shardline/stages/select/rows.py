"""The part of `select` that loads fingerprints and decides each row's fate."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.artifacts.descriptors import Selection, Unit
from shardline.artifacts.run import Run, SourceRun
from shardline.catalog.claims import FOLDER, Boilerplate, Ledger, Part
from shardline.catalog.origins import FILE, LINE, ORIGINS, encode_origins, origins_of
from shardline.errors import InputError
from shardline.fingerprints.schema import Fingerprint
from shardline.frozen import key_of
from shardline.guards.consent import is_bound, refusal
from shardline.jit import Array
from shardline.selection.claims import extended_claims
from shardline.selection.deciding import decide, held_back
from shardline.selection.openings import pass_over_openings
from shardline.selection.repeats import retracted
from shardline.selection.rows import Rows, UnitFacts
from shardline.stages.select.claiming import Claimed, claims_of_newest, inherit_claims, read_claims, write_claims
from shardline.stages.select.discounting import Discounting
from shardline.stages.select.keyed import Keyed
from shardline.stages.select.packs import PackedFiles
from shardline.stages.select.snapshots import repeated_day
from shardline.stages.select.units import unit_selections
from shardline.stages.select.winners import Winners
from shardline.storage.arrow_files import decode_table
from shardline.storage.base import REQUESTS_AT_ONCE
from shardline.threads import ahead
from shardline.wording import counted, some

_MOST_ROWS = 1 << 30
"""The search for near copies has 30 bits for a row's number."""
_ROUNDS = 4
"""Of looking for templates, each of which may uncover another."""


def select_rows(run: Run, ledger: Ledger | None, settings: str) -> Selection:
    claimed = read_claims(run, ledger) if ledger else claims_of_newest(run) if is_bound(run) else {}
    # With no record of the published splits, only deciding them in the same way again keeps them.
    may_learn = bool(claimed) or not is_bound(run)
    reissued = _splits_reissued(run)
    if not may_learn and run.spec.split.stratify and reissued:
        raise refusal(run, "the stratified rows")
    if not may_learn and any(
        each.newest and each.newest.spec["source"].get("key", []) != each.spec.source.key
        for each in run.sources.values()
    ):
        raise refusal(run, "source.key")
    rows, parts = _laid_out(run, claimed)
    packs = _load(run, rows, parts, claimed)
    other_records, labels_without_text = _mark_retracted(run, rows), {}
    for name, source in run.sources.items():
        if source.spec.source.key:
            keyed = Keyed(source, rows, first_other=len(rows.labels) + len(other_records))
            keyed.apply(rows)
            other_records, labels_without_text[name] = (
                pa.concat_tables([other_records, keyed.origins]),
                keyed.labels_without_text,
            )
            packs += keyed.pack_keys
    known = ledger.boilerplate if ledger else Boilerplate()
    openings = pass_over_openings(rows, known.openings, may_learn)
    rows.complete_record_keys()
    discounting = Discounting(run, rows, parts, known.model_copy(update={"openings": openings}))
    new = rows.where([ledger is None or part.fingerprints not in claimed for part in parts])

    decision = decide(rows, run.spec, run.worker_count)
    for _ in range(_ROUNDS if may_learn or not run.spec.split.stratify else 0):
        if not discounting.learn(decision, new):
            break
        decision = decide(rows, run.spec, run.worker_count)
    fate = decision.fates.codes
    if (
        claimed
        and (reissued or run.spec.split.stratify)
        and (moving := held_back(rows, run.spec, fate, run.worker_count)).any()
    ):
        if not is_bound(run):  # the claims are those of a build that was never published
            return select_rows(run, None, settings)
        raise refusal(run, _what_moves(run, rows, moving))

    winners = Winners(run, rows, parts, decision.fates, other_records)
    return Selection(
        units=unit_selections(run, rows, fate, winners),
        packs=packs + winners.pack_keys,
        ledger=write_claims(
            run, rows, discounting.parts, extended_claims(rows, fate), settings, discounting.boilerplate
        ),
        repeated_days={name: day for name, source in run.sources.items() if (day := repeated_day(source, rows))},
        labels_without_text=labels_without_text,
    )


def _laid_out(run: Run, claimed: dict[str, Claimed]) -> tuple[Rows, list[Part]]:
    """Room for the run's units, then for those that are gone but still have claims."""
    parts = [_part_of(run.sources[bundle.source], unit, claimed) for unit, bundle in run.units]
    present = {part.fingerprints for part in parts}
    gone = [each.part for path, each in claimed.items() if path not in present]
    if run.plan.erasure and run.plan.erasure.values:  # a folder may be named for a listed value
        gone = [part.model_copy(update={"origins": None}) for part in gone]
    parts += gone
    facts = [UnitFacts(unit.counts.kept, bundle.day, bundle.split, bundle.source) for unit, bundle in run.units]
    if (count := sum(part.rows for part in parts)) >= _MOST_ROWS:
        raise InputError(
            f"{run.spec.name} has {count:,} rows, with those that earlier versions had. One dataset can hold fewer "
            f"than {_MOST_ROWS:,}: divide the source among several."
        )
    return Rows(facts + [UnitFacts(part.rows, gone=True) for part in gone]), parts


def _load(run: Run, rows: Rows, parts: list[Part], claimed: dict[str, Claimed]) -> list[str]:
    """Fill in fingerprints and claims. Returns the keys of the packs that hold them."""
    files = PackedFiles(run, [(part.fingerprints, part.rows) for part in parts])
    list(ahead(lambda numbered: rows.fill(*numbered), files.tables(range(len(parts))), run.worker_count))
    if not run.spec.keyed:
        rows.columns.pop(Fingerprint.RECORD_KEY, None)
    rows.complete()
    if run.spec.split.group_by and Fingerprint.LATER_SPLIT_KEYS in rows.columns:  # a group holds past any opening
        grouped = ~rows.having(Fingerprint.LATER_SPLIT_KEYS)
        rows.columns[Fingerprint.LATER_SPLIT_KEYS][grouped] = rows.keys[grouped, None]
    for part, span in zip(parts, rows.spans, strict=True):
        if part.fingerprints in claimed:
            rows.claims[span] = claimed[part.fingerprints].claims
    inherit_claims(run, rows, parts, [n for n, (unit, _) in enumerate(run.units) if unit.fingerprints not in claimed])
    return files.keys


def _part_of(run: SourceRun, unit: Unit, claimed: dict[str, Claimed]) -> Part:
    part = Part(fingerprints=unit.fingerprints, rows=unit.counts.kept)
    part = claimed[unit.fingerprints].part if unit.fingerprints in claimed else part
    if not (origins := unit.origins or part.origins):  # a kept day that an earlier release cleaned
        origins = run.artifacts.put(FOLDER, encode_origins(origins_of(decode_table(run.artifacts.get(unit.rows)))))
    return part.model_copy(
        update={"origins": origins, "texts": unit.rows, "task": key_of(run.spec.task.cleaning_settings)}
    )


def _mark_retracted(run: Run, rows: Rows) -> pa.Table:
    """Mark the rows whose label a later record takes back. Returns the origins of such records."""

    def load(unit: int) -> pa.Table:
        table = decode_table(run.artifacts.get(paths[unit]))
        return table.set_column(1, "rows_before", pc.add(table["rows_before"], rows.spans[unit].start - free.start))

    free = slice(rows.given_evaluation, rows.present)
    paths = {
        number: unit.retractions
        for number, (unit, bundle) in enumerate(run.units)
        if unit.retractions and bundle.split in (None, "train") and run.spec.clean.on_conflict == "last"
    }
    if not paths:
        return ORIGINS.empty_table()
    table = pa.concat_tables([ORIGINS.empty_table(), *ahead(load, paths, REQUESTS_AT_ONCE)], promote_options="default")
    texts, rows_before = table[Fingerprint.EXACT_LOW].to_numpy(), table["rows_before"].to_numpy()
    found, rows.retractions = retracted(rows.columns[Fingerprint.EXACT_LOW][free], texts, rows_before)
    rows.retracted = free.start + found
    return table.select(ORIGINS.names)


def _splits_reissued(run: Run) -> bool:
    """Whether files that decide splits have changed. A new day does not count: a repeat in it is only set aside."""
    before = {(file.uri, file.pin) for file in run.newest.sources if not file.day} if run.newest else set()
    now = {(file.uri, file.entry.pin) for bundle in run.plan.bundles if not bundle.day for file in bundle.files}
    return bool(run.spec.gives_splits or run.spec.split.stratify) and now != before


def _what_moves(run: Run, rows: Rows, moving: Array) -> str:
    places: list[str] = []
    for (unit, _), span in zip(run.units, rows.spans, strict=False):
        if len(places) < 3 and moving[span].any():
            first = decode_table(run.artifacts.get(unit.rows)).take(np.flatnonzero(moving[span])[:3]).to_pylist()
            places += [f"{row[FILE]}, line {row[LINE]}" for row in first]
    among = "the stratified rows" if run.spec.split.stratify else "the files of source.splits"
    count = counted(int(moving.sum()), "row")
    return f"{among}, which put {count} outside the split that had their text ({some(places[:3])})"
