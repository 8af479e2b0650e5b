"""What a worker of `tokenize` does with one unit."""

import hashlib
from collections import Counter

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict, DatasetInfo, Features, disable_progress_bars

from shardline.catalog.manifest import Shard
from shardline.catalog.tables import decode_table, publish_table
from shardline.cleaning.rejects import count_reasons, rejects_of_rows
from shardline.cleaning.sieve import FILE, LABEL, LINE
from shardline.kinds import kind_of
from shardline.kinds.base import Tools
from shardline.selection import fates
from shardline.selection.splits import shuffled
from shardline.spec.base import SPLITS, SplitName
from shardline.stages.artifacts import Artifacts, CacheLost
from shardline.stages.descriptors import Job, Plan, Tokenized
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.engines import choose_driver
from shardline.tokenization.pinning import DEFINITION
from shardline.tokenization.reference import Reference
from shardline.tokenization.statistics import token_stats


class UnitTokenizer:
    def __init__(self, plan: Plan, artifacts: Artifacts, kernels_trusted: bool, text_bytes: int, cores: int) -> None:
        self._plan, self._artifacts, self._trusted = plan, artifacts, kernels_trusted
        self._kind = kind_of(plan.spec)
        definition = artifacts.store.read(path := f"{plan.tokenizer.folder}/{DEFINITION}")
        if definition is None or hashlib.sha256(definition).hexdigest() != plan.tokenizer.files[DEFINITION]:
            artifacts.store.delete([path])
            raise CacheLost(f"{artifacts.store.uri(path)} is lost or damaged. Start a new build.")
        self._reference = Reference(definition.decode(), self._kind.framing(plan.tokenizer, plan.max_length))
        self._driver = None
        if kernels_trusted:
            device = plan.spec.tokenizer.device
            self._driver = choose_driver(definition.decode(), self._reference, device, text_bytes, cores)
        self.on_gpu = self._driver is not None and self._driver.name == "cuda"

    def __call__(self, job: Job) -> Tokenized:
        encoder = Encoder(self._reference, self._driver)
        tools = Tools(encoder, self._plan.tokenizer, self._plan.max_length, job.label_ids)
        splits, rejects = self._selected_rows(job)
        encoded = {split: self._encode(rows, tools, job.key) for split, rows in splits.items()}
        tokenized = Tokenized(
            shards=[self._publish(split, table) for split, table in encoded.items()],
            columns=next((table.column_names for table in encoded.values()), []),
            rejects=[publish_table(self._artifacts.store, "rejects", rejects, "parquet")] if len(rejects) else [],
            set_aside=count_reasons(rejects),
            tokens=token_stats(encoded.values(), self._plan.max_length, self._plan.tokenizer.id_of("unk_token")),
            engines=Counter(encoder.rows_by_engine),
        )
        return self._artifacts.save(job.key_for(self._trusted), tokenized)

    def _selected_rows(self, job: Job) -> tuple[DatasetDict, pa.Table]:
        """Each split's rows in their shuffled order, and the rejects for the rest."""
        rows = decode_table(self._artifacts.get(job.unit.rows)).combine_chunks()
        fate = decode_table(self._artifacts.get(job.fates))["fate"].to_numpy()
        aside = fate >= len(SPLITS)
        rejects = rejects_of_rows(rows.filter(aside), pa.array(fates.NAMES).take(fate[aside]))

        rows = rows.drop_columns([FILE, LINE])
        if LABEL in rows.column_names:
            rows = rows.set_column(rows.column_names.index(LABEL), LABEL, rows[LABEL].cast(pa.large_string()))
        info = DatasetInfo(features=Features.from_arrow_schema(rows.schema))
        splits = DatasetDict()
        for number, split in enumerate(SPLITS):
            if len(members := np.flatnonzero(fate == number)):
                order = members[shuffled(len(members), self._plan.spec.split.seed)]
                splits[split] = Dataset(rows.take(order), info, fingerprint=job.key)
        return splits, rejects

    def _encode(self, rows: Dataset, tools: Tools, key: str) -> pa.Table:
        def encode(batch: pa.Table) -> pa.Table:
            encoded = self._kind.encode(batch, tools)
            for name in self._plan.spec.output.keep:
                encoded = encoded.append_column(name, batch[name].cast(pa.string()))
            return encoded

        disable_progress_bars()
        mapped = rows.with_format("arrow").map(
            encode,
            batched=True,
            batch_size=None,
            writer_batch_size=None,
            remove_columns=rows.column_names,
            keep_in_memory=True,
            new_fingerprint=key,
        )
        return mapped.data.table

    def _publish(self, split: SplitName, table: pa.Table) -> Shard:
        stored = publish_table(self._artifacts.store, "shards", table, self._plan.spec.output.format)
        tokens = sum(len(chunk.flatten()) for chunk in table["input_ids"].chunks)
        return Shard(**stored.model_dump(), split=split, examples=len(table), tokens=tokens)
