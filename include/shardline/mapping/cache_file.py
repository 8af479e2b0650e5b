"""Writes the file that `Dataset.map` would write, with a kernel or the reference in place of the tokenizer's call."""

import os
import uuid
from collections import Counter
from logging import getLogger
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, DatasetInfo
from datasets.utils import tqdm

from shardline.mapping.rows import Rows
from shardline.mapping.tokenizer_call import Backend, TokenizerCall
from shardline.threads import ahead
from shardline.tokenization.encoder import Encoder, KernelMismatch
from shardline.tokenization.engines import choose_engine
from shardline.tokenization.reference import Framing, Reference

_SAMPLE_ROWS = 32
_SAMPLE_CHARACTERS = 4096

log = getLogger("shardline")


class CacheFileWriter:
    def __init__(self, call: TokenizerCall, backend: Backend, device: str, text_bytes: int, threads: int) -> None:
        self._call, self._outputs, self._threads = call, backend.outputs, threads
        framing = Framing(
            texts=len(call.columns),
            max_length=backend.max_length,
            parse_special_tokens=backend.parse_special_tokens,
            token_types="token_type_ids" in backend.outputs,
            truncation_side=backend.truncation_side,
        )
        self._reference = Reference(backend.definition, framing)
        self._engine = choose_engine(backend.definition, self._reference, device, text_bytes, threads, "device")

    def write(self, rows: Rows, path: Path) -> None:
        """Writes nothing if a sample shows that only the tokenizer's own call gives its results."""
        try:
            sample = _sample_of(rows)
            expected = sample.map(self._call, batched=True, new_fingerprint="expected", desc="Checking a sample")
            schema = expected.features.arrow_schema
            if self._tokenized(sample.data.table, schema, Encoder(self._reference)).equals(expected.data.table):
                self._write_checked(rows, schema, path)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            log.info(f"tokenize: by the tokenizer's own call, because of a column's type: {error}")

    def _write_checked(self, rows: Rows, schema: pa.Schema, path: Path) -> None:
        draft = path.with_name(f"{uuid.uuid4().hex}.draft")
        try:
            try:
                self._write_all(rows, schema, draft)
            except KernelMismatch:
                log.warning(
                    "A kernel and the reference gave different ids. All of the kernel's work is discarded, and the "
                    "reference tokenizes the data. Please report this."
                )
                self._engine = None
                self._write_all(rows, schema, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _write_all(self, rows: Rows, schema: pa.Schema, path: Path) -> None:
        engine, engines = self._engine, Counter[str]()

        def work(span: tuple[int, int]) -> tuple[pa.Table, Counter[str]]:
            encoder = Encoder(self._reference, engine)
            return self._tokenized(rows.read(*span), schema, encoder), encoder.rows_by_engine

        with (
            pa.OSFile(os.fspath(path), "wb") as file,
            pa.ipc.new_stream(file, schema) as writer,
            tqdm(total=len(rows.data), unit=" examples", desc="Tokenize") as progress,
        ):
            for table, counts in ahead(work, rows.spans(), self._threads):
                writer.write_table(table)
                progress.update(len(table))
                engines += counts
        log.info(f"tokenize: rows by engine: {dict(engines)}")

    def _tokenized(self, batch: pa.Table, schema: pa.Schema, encoder: Encoder) -> pa.Table:
        texts = [batch[name].cast(pa.large_string()) for name in self._call.columns]
        encoded = encoder.encode(pa.table(texts, names=["first", "second"][: len(texts)]))
        if "attention_mask" in self._outputs:
            encoded = encoded.append_column("attention_mask", _ones_like(encoded["input_ids"]))
        columns = [(encoded if name in self._outputs else batch)[name] for name in schema.names]
        return pa.Table.from_arrays(columns, schema=schema)


def _sample_of(rows: Rows) -> Dataset:
    """Rows from all over the data, and the longest, with their texts cut short."""
    positions = np.linspace(0, len(rows.data) - 1, _SAMPLE_ROWS, dtype=np.int64)
    table = rows.take(np.union1d(positions, [rows.text_bytes.argmax()]))
    for name in rows.columns:
        place = table.schema.get_field_index(name)
        texts = pc.utf8_slice_codeunits(table[name].cast(pa.large_string()), 0, _SAMPLE_CHARACTERS)
        table = table.set_column(place, table.field(place), texts.cast(table[name].type))
    return Dataset(table, DatasetInfo(features=rows.data.features), fingerprint="sample")


def _ones_like(column: pa.ChunkedArray) -> pa.ChunkedArray:
    chunks = [pa.ListArray.from_arrays(chunk.offsets, np.ones(len(chunk.values), np.int8)) for chunk in column.chunks]
    return pa.chunked_array(chunks)
