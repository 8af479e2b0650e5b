"""A batch of records, cleaned, and how several are stored as a unit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shardline.artifacts.cache import Artifacts
from shardline.artifacts.descriptors import Unit
from shardline.catalog import claims
from shardline.catalog.manifest import RowCounts
from shardline.catalog.origins import ORIGINS, encode_origins, origins_of
from shardline.catalog.rejects import publish_rejects
from shardline.cleaning.rejects import count_reasons
from shardline.fingerprints.schema import Fingerprint
from shardline.fingerprints.word_labels import with_narrow_codes
from shardline.storage.arrow_files import encode_arrow

RETRACTIONS = pa.schema([(Fingerprint.EXACT_LOW, pa.int64()), ("rows_before", pa.int64()), *ORIGINS])


class CleanBatch(NamedTuple):
    rows: pa.Table
    fingerprints: pa.Table
    rejects: pa.Table
    rewritten: Counter[str]
    unknown_keys: Counter[str]
    retractions: pa.Table = RETRACTIONS.empty_table()
    entries: pa.Table | None = None
    subjects: pa.Table | None = None

    @property
    def read(self) -> int:
        return len(self.rows) + len(self.rejects)


def store_unit(artifacts: Artifacts, texts: Sequence[str], batches: Sequence[CleanBatch], rejects: pa.Table) -> Unit:
    """`texts` names the columns that will be tokenized, and `rejects` has the batches' rejects in order."""

    def stored(folder: str, tables: Iterable[pa.Table | None], compression: str | None = None) -> str | None:
        if not (found := [table for table in tables if table]):
            return None
        return artifacts.put(folder, encode_arrow(pa.concat_tables(found).combine_chunks(), compression))

    rows = pa.concat_tables(batch.rows for batch in batches)
    fingerprints = pa.concat_tables(batch.fingerprints for batch in batches).combine_chunks()
    origins = origins_of(rows)
    lines = pc.min_max(pa.chunked_array([*origins["line"].chunks, *rejects["line"].chunks], pa.int64())).as_py()
    return Unit(
        counts=RowCounts(read=len(rows) + len(rejects), kept=len(rows), set_aside=count_reasons(rejects)),
        rewritten=sum((batch.rewritten for batch in batches), Counter[str]()),
        unknown_keys=sum((batch.unknown_keys for batch in batches), Counter[str]()),
        text_bytes=rows.select(texts).nbytes if len(rows) else 0,
        rows=artifacts.put("cache/rows", encode_arrow(rows)),
        fingerprints=artifacts.put(claims.FOLDER, encode_arrow(with_narrow_codes(fingerprints))),
        origins=artifacts.put(claims.FOLDER, encode_origins(origins)),
        lines=(lines["min"] or 0, lines["max"] or 0),
        retractions=stored("cache/retractions", _retractions(batches)),
        entries=stored("cache/entries", (batch.entries for batch in batches), "lz4"),
        subjects=stored(claims.FOLDER, (batch.subjects for batch in batches), "zstd"),
        rejects=publish_rejects(artifacts.store, rejects),
    )


def _retractions(batches: Sequence[CleanBatch]) -> list[pa.Table]:
    starts = accumulate((len(batch.rows) for batch in batches), initial=0)
    return [
        batch.retractions.set_column(1, "rows_before", pc.add(batch.retractions["rows_before"], start))
        for batch, start in zip(batches, starts, strict=False)
    ]
