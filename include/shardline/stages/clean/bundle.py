"""What a worker of `clean` does with one bundle."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from shardline.artifacts import grouping
from shardline.artifacts.cache import Artifacts
from shardline.artifacts.descriptors import Bundle, Cleaned, Faults, SourcePlan, Unit
from shardline.artifacts.run import SourceRun
from shardline.catalog.erasure import SUBJECT
from shardline.catalog.origins import FILE
from shardline.catalog.rejects import sorted_rejects
from shardline.cleaning.hooks import hook_sources
from shardline.cleaning.identifiers import columns_for
from shardline.cleaning.redaction import redact_text
from shardline.errors import InputError, SpecError
from shardline.fingerprints.contamination import EvaluationNgrams
from shardline.fingerprints.hashing import Buffers, buffers_of
from shardline.formats import Column, ColumnType
from shardline.formats.batches import BatchReader, RawBatch
from shardline.jit import start_numba
from shardline.kinds import Kind, kind_of
from shardline.kinds.texts import as_one_text
from shardline.reasons import FAULTS
from shardline.spec import Spec
from shardline.spec.layout import Layout
from shardline.stages.clean.batch import CleanBatch, store_unit
from shardline.stages.clean.cleaner import Cleaner
from shardline.stages.clean.kept_days import Erasing
from shardline.stages.clean.label_files import LabelCleaner
from shardline.storage.arrow_files import decode_table, tally
from shardline.threads import ahead

_MOST_THREADS = 8


def _cleaner_for(plan: SourcePlan, listed: pa.Table | None) -> Cleaner:
    spec, evaluation = plan.spec, None
    if hook_sources(spec.clean.hooks) != plan.hook_sources:
        raise SpecError(
            "clean.hooks: their source here differs from what `plan` saw. Deploy it, and start a new build."
        )
    if settings := spec.split.decontaminate:
        names = settings.columns or spec.task.prompt_columns
        either = spec.task.any_prompt_column and not settings.columns
        layout = Layout(aliases=spec.source.aliases, escape="none")  # no key could answer a doubt about escapes
        reading = BatchReader(
            [Column(name, ColumnType.ANYTHING, not either) for name in names], layout, plain_text=len(names) == 1
        )
        joining = spec.task.joins_columns and not settings.columns
        evaluation = EvaluationNgrams(
            _evaluation_texts(reading.batches(plan.evaluation), names, joining, kind_of(spec)), settings.words
        )
    start_numba()
    return Cleaner(spec, evaluation, None if listed is None else listed[SUBJECT].to_numpy())


def _evaluation_texts(batches: Iterator[RawBatch], names: list[str], joining: bool, kind: Kind) -> Iterator[Buffers]:
    for batch in batches:
        for uri, reject in batch.unparsed:
            if reject.reason in FAULTS:  # training rows that copy it would go unnoticed
                raise InputError(f"split.decontaminate: {uri}, line {reject.line}: {reject.reason}. Mend that record.")
        columns = list(map(kind.evaluation_texts, batch.records.select(names).columns))
        yield from map(buffers_of, [as_one_text(columns)] if joining else columns)


class BundleWorker:
    def __init__(self, run: SourceRun, bytes_a_core: float) -> None:
        self._artifacts, self._bytes_a_core, erasure = run.artifacts, bytes_a_core, run.plan.erasure
        self._listed = decode_table(run.artifacts.get(erasure.listed)) if erasure else None
        self._cleaner = _cleaner_for(run.plan, self._listed)

    def __call__(self, bundle: Bundle) -> Cleaned:
        artifacts, cleaner = self._artifacts, self._cleaner
        if bundle.unerased:
            (before,) = artifacts.require(Cleaned, [bundle.unerased])
            return artifacts.save(
                bundle.key, Erasing(artifacts, cleaner.kind.dedupe_columns, bundle, self._listed).of(before)
            )
        reader = LabelCleaner(cleaner.spec) if bundle.labels else cleaner
        return artifacts.save(bundle.key, _read(reader, artifacts, self._bytes_a_core, bundle))


def _read(cleaner: Cleaner | LabelCleaner, artifacts: Artifacts, bytes_a_core: float, bundle: Bundle) -> Cleaned:
    # A file that is several cores' share of the work is still read in order, but threads clean its batches.
    cores, hooks = round(bundle.size / bytes_a_core), cleaner.spec.clean.hooks
    threads = 0 if cores < 2 or hooks.map or hooks.filter else min(cores, _MOST_THREADS)
    source = cleaner.spec.source.of_labels if bundle.labels else cleaner.spec.source
    stored: list[Future[Unit]] = []
    faults, with_rows = [], set[str]()
    try:
        cleaner = cleaner.for_files(bundle.files) if isinstance(cleaner, Cleaner) else cleaner
        reading = BatchReader(cleaner.columns, source.layout, cleaner.kind.reads_plain_text)
        with ThreadPoolExecutor(1) as storing:  # one unit is stored while the next is cleaned
            for batches in _units(cleaner, reading.batches(bundle.files), threads):
                rejects = sorted_rejects(batch.rejects for batch in batches)
                if stored:
                    stored[-1].result()
                stored.append(storing.submit(store_unit, artifacts, cleaner.kind.dedupe_columns, batches, rejects))
                with_rows.update(uri for batch in batches for uri in batch.rows[FILE].unique().to_pylist())
                is_fault = pc.is_in(rejects["reason"], pa.array(list(FAULTS), pa.string()))
                faults.append(rejects.select(["file", "line", "reason"]).filter(is_fault))
    except (InputError, SpecError) as error:  # these may quote the data
        raise type(error)(redact_text(str(error), cleaner.spec.clean.redact)) from None
    _require_subjects(cleaner.spec, reading.found, with_rows)
    return Cleaned(
        units=[unit.result() for unit in stored],
        columns=sorted(set[str]().union(*reading.found.values())),
        records=reading.records,
        faults=_by_file(faults),
        unordered=[
            uri for uri, found in reading.found.items() if source.order_by and found.isdisjoint(source.order_by)
        ],
    )


def _require_subjects(spec: Spec, found: dict[str, set[str]], with_rows: set[str]) -> None:
    """Only a file that gives no rows, such as one of tombstones, may lack the column of `clean.erase`.

    So may all the files of a source of a mix, which `select` sees to.
    """
    if erase := spec.clean.erase:
        spellings = [column.name for column in columns_for([erase.column], required=False)]
        without = [uri for uri, names in found.items() if names.isdisjoint(spellings)]
        for uri in without if not spec.source_name or len(without) < len(found) else ():
            if uri in with_rows:
                raise InputError(
                    f"{uri} has no column {erase.column!r}, so clean.erase cannot tell whose records it has. "
                    "List the column's other names in source.aliases, or leave the file out with source.exclude."
                )


def _by_file(faults: list[pa.Table]) -> dict[str, Faults]:
    if not faults:
        return {}
    table = pa.concat_tables(faults)
    counts = tally(table["file"])
    firsts = table.take(pc.index_in(pa.array(list(counts), pa.string()), table["file"]))
    return {
        first["file"]: Faults(count=counts[first["file"]], first_line=first["line"], first_reason=first["reason"])
        for first in firsts.to_pylist()
    }


def _units(cleaner: Cleaner | LabelCleaner, batches: Iterator[RawBatch], threads: int) -> Iterator[list[CleanBatch]]:
    def clean(batch: RawBatch) -> tuple[CleanBatch, int]:
        return cleaner.clean(batch.records, batch.unparsed), batch.raw_bytes + 16 * len(batch.records)

    unit: list[CleanBatch] = []
    size = 0
    for cleaned, weight in ahead(clean, batches, threads):
        unit.append(cleaned)
        size += weight
        if size >= grouping.UNIT_BYTES:
            yield unit
            unit, size = [], 0
    if unit:
        yield unit
