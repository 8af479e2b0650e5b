"""Tokenizes with a kernel where there is one, and holds it to the reference."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from threading import Lock
from typing import Protocol

import numpy as np
import pyarrow as pa

from shardline.jit import Array, scratch
from shardline.tokenization.kernels.assembly import (
    FIRST_TEXT,
    SECOND_TEXT,
    Pieces,
    Template,
    fill_rows,
    measure_rows,
)
from shardline.tokenization.kernels.layout import REFUSED
from shardline.tokenization.reference import Reference, batches_of, row_bytes, rows_of
from shardline.tokenization.tables import NoKernel

REFERENCE = "reference"
NO_LIMIT = 1 << 40
_ROWS_PER_SAMPLE = 1000
_LEAST_SAMPLE_ROWS = 16
_LEAST_SAMPLE_BYTES = 8 << 10


class KernelMismatch(Exception):
    """A kernel gave other ids than the reference."""


class Driver(Protocol):
    name: str
    batch_bytes: int

    def map(
        self, batches: Sequence[pa.Table], limit: int, finish: Callable[[pa.Table, Pieces], pa.Table]
    ) -> Iterable[pa.Table]:
        """Encode each batch, up to `limit` ids a text. The pieces last only until `finish` returns."""


class Encoder:
    def __init__(self, reference: Reference, driver: Driver | None = None) -> None:
        self.reference = reference
        self.rows_by_engine: Counter[str] = Counter()
        self._driver = driver
        self._template = template_of(reference) if driver else None
        self._lock = Lock()

    def encode(self, texts: pa.Table) -> pa.Table:
        """What `Reference.encode` gives. Raises KernelMismatch if a sample of the rows shows otherwise."""
        encoded = self.encode_unchecked(texts)
        if self._driver and len(texts):
            self._check_sample(texts, encoded)
        return encoded

    def encode_unchecked(self, texts: pa.Table) -> pa.Table:
        if not (self._driver and self._template and len(texts)):
            self.rows_by_engine[REFERENCE] += len(texts)
            return self.reference.encode(texts)
        # How a pair is cut depends on which text is longer in full.
        limit = self._template.budget if texts.num_columns == 1 else NO_LIMIT
        return pa.concat_tables(self._driver.map(batches_of(texts, self._driver.batch_bytes), limit, self._finish))

    def _finish(self, texts: pa.Table, pieces: Pieces) -> pa.Table:
        assert self._driver
        assert self._template
        kept, offsets = np.empty((len(texts), 2), np.int64), np.empty(len(texts) + 1, np.int64)
        measure_rows(pieces, self._template, kept, offsets)
        typed = self.reference.framing.token_types
        ids, types = scratch(offsets[-1], np.int32), scratch(offsets[-1] * typed, np.int8)
        fill_rows(pieces, self._template, kept, ids, types)
        rows = rows_of(offsets, ids, types if typed else None)

        refused = np.flatnonzero(kept[:, 0] == REFUSED)
        with self._lock:
            self.rows_by_engine += Counter({self._driver.name: len(texts) - len(refused), REFERENCE: len(refused)})
        return with_rows(rows, refused, self.reference.encode(texts.take(refused))) if len(refused) else rows

    def _check_sample(self, texts: pa.Table, encoded: pa.Table) -> None:
        count = min(len(texts), max(_LEAST_SAMPLE_ROWS, len(texts) // _ROWS_PER_SAMPLE))
        rows = np.random.default_rng(len(texts)).choice(len(texts), count, replace=False)
        sizes = row_bytes(texts)
        affordable = np.cumsum(sizes[rows]) <= 2 * sizes.sum() // _ROWS_PER_SAMPLE + _LEAST_SAMPLE_BYTES
        rows = rows[: max(1, affordable.sum())].tolist()
        # Slices, since `take` would first join all of a column's chunks.
        expected = self.reference.encode(pa.concat_tables(texts.slice(row, 1) for row in rows).combine_chunks())
        if not pa.concat_tables(encoded.slice(row, 1) for row in rows).equals(expected):
            raise KernelMismatch


def with_rows(table: pa.Table, positions: Array, replacements: pa.Table) -> pa.Table:
    order = np.arange(len(table))
    order[positions] = len(table) + np.arange(len(positions))
    return pa.concat_tables([table, replacements]).take(order)


def template_of(reference: Reference) -> Template:
    """Read where the special tokens go off one row that the reference makes."""
    framing, tokenizer = reference.framing, reference.tokenizer
    if framing.max_length and framing.truncation_side != "right":
        raise NoKernel("it truncates on the left")
    probe = tokenizer.encode(*"ab"[: framing.texts], add_special_tokens=framing.add_special_tokens)
    texts = iter([FIRST_TEXT] * len(tokenizer.encode("a", add_special_tokens=False)))
    slots, types = [], []
    for token, is_special, type_id in zip(probe.ids, probe.special_tokens_mask, probe.type_ids, strict=True):
        slot = token if is_special else next(texts, SECOND_TEXT)
        if slot >= 0 or slot not in slots:
            slots.append(slot)
            types.append(type_id)
    specials = sum(slot >= 0 for slot in slots)
    if len(slots) != specials + framing.texts:
        raise NoKernel("its special tokens follow no fixed pattern")
    budget = framing.max_length - specials if framing.max_length else NO_LIMIT
    return Template(np.array(slots), np.array(types), specials, budget)
