"""What a worker of `clean` does with one bundle."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.manifest import RowCounts
from shardline.catalog.tables import encode_arrow, publish_table, sorted_rejects
from shardline.cleaning.fingerprints import fingerprints_of
from shardline.cleaning.rejects import count_reasons, rejects_of_records, rejects_of_rows
from shardline.cleaning.sieve import LABEL, Sieve
from shardline.kinds import Kind, kind_of
from shardline.reasons import FAULTS
from shardline.spec import Spec
from shardline.stages import grouping
from shardline.stages.artifacts import Artifacts
from shardline.stages.descriptors import Bundle, Cleaned, Unit
from shardline.stages.reading import Batch, Reading

_FAULTS_SHOWN = 3


class CleanBatch(NamedTuple):
    rows: pa.Table
    fingerprints: pa.Table
    rejects: pa.Table
    read: int


def clean_bundle(spec: Spec, artifacts: Artifacts, bundle: Bundle) -> Cleaned:
    kind = kind_of(spec)
    reading = Reading(kind.columns, spec.source.layout, kind.reads_plain_text)
    units = [_store_unit(artifacts, kind, batches) for batches in _units(kind, reading.batches(bundle.files))]
    cleaned = Cleaned(units=units, columns=sorted(reading.found_columns), empty_files=reading.empty_files)
    return artifacts.save(bundle.key, cleaned)


def clean_batch(kind: Kind, batch: Batch) -> CleanBatch:
    sieve = Sieve(batch.records)
    kind.clean(sieve)
    rows = sieve.kept()
    if LABEL in rows.column_names:
        rows = rows.set_column(rows.column_names.index(LABEL), LABEL, rows[LABEL].dictionary_encode())
    rejects = pa.concat_tables([rejects_of_records(batch.unparsed), rejects_of_rows(*sieve.rejected())])
    return CleanBatch(rows, fingerprints_of(rows, kind), rejects, len(batch.records) + len(batch.unparsed))


def _units(kind: Kind, batches: Iterator[Batch]) -> Iterator[list[CleanBatch]]:
    unit: list[CleanBatch] = []
    size = 0
    for batch in batches:
        unit.append(clean_batch(kind, batch))
        size += batch.raw_bytes + 16 * unit[-1].read
        if size >= grouping.UNIT_BYTES:
            yield unit
            unit.clear()
            size = 0
    if unit:
        yield unit


def _store_unit(artifacts: Artifacts, kind: Kind, batches: list[CleanBatch]) -> Unit:
    rows = pa.concat_tables(batch.rows for batch in batches)
    fingerprints = pa.concat_tables(batch.fingerprints for batch in batches).combine_chunks()
    rejects = sorted_rejects(batch.rejects for batch in batches)
    faults = rejects.filter(pc.is_in(rejects["reason"], pa.array(FAULTS, pa.string())))[:_FAULTS_SHOWN]
    return Unit(
        counts=RowCounts(read=sum(batch.read for batch in batches), kept=len(rows), set_aside=count_reasons(rejects)),
        text_bytes=rows.select(kind.identity).nbytes,
        rows=artifacts.put("rows", encode_arrow(rows, "zstd" if artifacts.store.remote else None)),
        fingerprints=artifacts.put("fingerprints", encode_arrow(fingerprints)),
        rejects=[publish_table(artifacts.store, "rejects", rejects, "parquet")] if len(rejects) else [],
        first_faults=["{file}, line {line}: {reason}".format(**fault) for fault in faults.to_pylist()],
    )
