"""Tokenizes with a kernel where there is one, and holds it to the reference."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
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
from shardline.tokenization.special_tokens import SpelledTokens
from shardline.tokenization.tables import NoKernel
from shardline.tokenization.unknown_runs import UnknownRuns

REFERENCE = "reference"
NO_LIMIT = 1 << 40
LONG_ROW_BYTES = 1 << 19
_ROWS_PER_SAMPLE = 1000
_LEAST_SAMPLE_ROWS = 16
_LEAST_SAMPLE_BYTES = 8 << 10


class KernelMismatch(Exception):
    """A kernel gave other ids than the reference."""


class Engine(Protocol):
    """Runs the kernels on one kind of device. Several threads may call it at once."""

    name: str
    batch_bytes: int

    def map(
        self, batches: Sequence[pa.Table], limit: int, finish: Callable[[pa.Table, Pieces], pa.Table]
    ) -> Iterable[pa.Table]:
        """Encode each batch, up to `limit` ids a text. The pieces last only until `finish` returns."""


class Encoder:
    def __init__(self, reference: Reference, engine: Engine | None = None) -> None:
        self.reference = reference
        self.rows_by_engine: Counter[str] = Counter()
        self.spelled = SpelledTokens(reference.unparsed)
        self.unknown_runs = UnknownRuns(reference.tokenizer)
        self._engine = engine
        self._template = template_of(reference) if engine else None
        self._lock, self._has_checked = Lock(), False

    def encode(self, texts: pa.Table) -> pa.Table:
        """What `Reference.encode` gives. Raises KernelMismatch if a sample of the rows shows otherwise."""
        self.spelled.count_in(texts)
        encoded = self.encode_unchecked(texts)
        if self._engine and len(texts):
            self._check_sample(texts, encoded)
        return encoded

    def encode_unchecked(self, texts: pa.Table) -> pa.Table:
        if not (self._engine and self._template and len(texts)):
            self.rows_by_engine[REFERENCE] += len(texts)
            return self._by_reference(texts)
        limit = _limit_of(self._template, texts)
        return pa.concat_tables(self._engine.map(batches_of(texts, self._engine.batch_bytes), limit, self._finish))

    def _finish(self, texts: pa.Table, pieces: Pieces) -> pa.Table:
        assert self._engine
        assert self._template
        rows, refused = self._assembled(len(texts), pieces, self._template)
        with self._lock:
            self.rows_by_engine += Counter({self._engine.name: len(texts) - len(refused), REFERENCE: len(refused)})
        return with_rows(rows, refused, self._by_reference(texts.take(refused))) if len(refused) else rows

    def _assembled(self, count: int, pieces: Pieces, template: Template) -> tuple[pa.Table, Array]:
        """The finished rows, and the positions of those that were refused."""
        kept, offsets = np.empty((count, 2), np.int64), np.empty(count + 1, np.int64)
        measure_rows(pieces, template, kept, offsets)
        typed = self.reference.framing.token_types
        ids, types = scratch(offsets[-1], np.int32), scratch(offsets[-1] * typed, np.int8)
        fill_rows(pieces, template, kept, ids, types)
        return rows_of(offsets, ids, types if typed else None), np.flatnonzero(kept[:, 0] == REFUSED)

    def _by_reference(self, texts: pa.Table) -> pa.Table:
        """As `Reference.encode`, but a very long row takes little memory."""
        if len(texts) and (long := row_bytes(texts) > LONG_ROW_BYTES).any():
            with suppress(NoKernel):
                encoded = [self._in_pieces(texts.filter(long)), self.reference.encode(texts.filter(~long))]
                return pa.concat_tables(encoded).take(np.argsort(np.argsort(~long, kind="stable")))
        return self.reference.encode(texts)

    def _in_pieces(self, texts: pa.Table) -> pa.Table:
        template = template_of(self.reference)
        limit = _limit_of(template, texts)
        ids = [self.reference.leading_ids(text.as_py(), limit) for column in texts.columns for text in column]
        counts = np.array(list(map(len, ids)))
        pieces = Pieces(np.concatenate(ids), np.cumsum(counts) - counts, counts, np.arange(len(ids) + 1))
        return self._assembled(len(texts), pieces, template)[0]

    def _check_sample(self, texts: pa.Table, encoded: pa.Table) -> None:
        is_first, self._has_checked = not self._has_checked, True
        count = min(len(texts), max(_LEAST_SAMPLE_ROWS * is_first, -(-len(texts) // _ROWS_PER_SAMPLE)))
        rows = np.random.default_rng(len(texts)).choice(len(texts), count, replace=False)
        sizes = row_bytes(texts)
        affordable = np.cumsum(sizes[rows]) <= 2 * sizes.sum() // _ROWS_PER_SAMPLE + _LEAST_SAMPLE_BYTES
        rows = rows[: max(1, affordable.sum())].tolist()
        # Slices, since `take` would first join all of a column's chunks.
        expected = self._by_reference(pa.concat_tables(texts.slice(row, 1) for row in rows).combine_chunks())
        if not pa.concat_tables(encoded.slice(row, 1) for row in rows).equals(expected):
            raise KernelMismatch


def _limit_of(template: Template, texts: pa.Table) -> int:
    """How many ids of each text are needed. How a pair is cut depends on which text is longer in full."""
    return template.budget if texts.num_columns == 1 else NO_LIMIT


def with_rows(table: pa.Table, positions: Array, replacements: pa.Table) -> pa.Table:
    if not len(positions):
        return table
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
    if budget <= 0:
        raise NoKernel("its special tokens leave no room for text")
    return Template(np.array(slots), np.array(types), specials, budget)
