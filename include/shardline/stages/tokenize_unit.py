"""What a worker of `tokenize` does with one unit."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, DatasetDict, DatasetInfo, Features, disable_progress_bars

from shardline.catalog.manifest import Shard
from shardline.catalog.tables import REJECTS, decode_table, publish_table
from shardline.cleaning.rejects import count_reasons, rejects_of_rows
from shardline.kinds import kind_of
from shardline.kinds.base import REASON, Tools
from shardline.selection import fates
from shardline.shuffling import shuffled
from shardline.spec.base import SPLITS, SplitName
from shardline.stages.artifacts import Artifacts, CacheLost
from shardline.stages.descriptors import Job, Plan, Tokenized
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.engines import choose_driver
from shardline.tokenization.masking import Masker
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
        self._masker = Masker(self._reference)
        # Byte-level tokenizers name their end token as the unknown one too.
        unknown, end = plan.tokenizer.id_of("unk_token"), plan.tokenizer.id_of("eos_token")
        self._unknown_id = None if unknown in (end, plan.tokenizer.id_of("bos_token")) else unknown
        self._driver = None
        if kernels_trusted:
            device = plan.spec.tokenizer.device
            self._driver = choose_driver(definition.decode(), self._reference, device, text_bytes, cores)
        self.on_gpu = self._driver is not None and self._driver.name == "cuda"

    def __call__(self, job: Job) -> Tokenized:
        plan, encoder = self._plan, Encoder(self._reference, self._driver)
        tools = Tools(encoder, self._masker, plan.tokenizer, plan.max_length, job.label_ids)
        splits, rejects = self._selected_rows(job)
        encoded = {}
        for split, rows in splits.items():
            examples, unfit = self._encode(rows, tools, job.key)
            rejects = pa.concat_tables([rejects, unfit])
            if len(examples):
                encoded[split] = examples
        arranged = {split: self._kind.arrange(examples, plan.max_length) for split, examples in encoded.items()}
        cut_at = self._reference.framing.max_length
        tokenized = Tokenized(
            shards=[self._publish(split, arranged[split], len(examples)) for split, examples in encoded.items()],
            columns=next((table.column_names for table in arranged.values()), []),
            rejects=[publish_table(self._artifacts.store, "rejects", rejects, "parquet")] if len(rejects) else [],
            set_aside=count_reasons(rejects),
            tokens=token_stats(encoded.values(), cut_at, self._unknown_id),
            engines=+encoder.rows_by_engine,
        )
        return self._artifacts.save(job.key_for(self._trusted), tokenized)

    def _selected_rows(self, job: Job) -> tuple[DatasetDict, pa.Table]:
        """Each split's rows in their shuffled order, and the rejects for the rest."""
        rows = decode_table(self._artifacts.get(job.unit.rows)).combine_chunks()
        fate = decode_table(self._artifacts.get(job.fates))["fate"].to_numpy()
        aside = fate >= len(SPLITS)
        rejects = rejects_of_rows(rows.filter(aside), pa.array(fates.NAMES).take(fate[aside]))
        info = DatasetInfo(features=Features.from_arrow_schema(_without_dictionaries(rows[:0]).schema))
        splits = DatasetDict()
        for number, split in enumerate(SPLITS):
            if len(members := np.flatnonzero(fate == number)):
                order = members[shuffled(len(members), self._plan.spec.split.seed)]
                splits[split] = Dataset(_without_dictionaries(rows.take(order)), info, fingerprint=job.key)
        return splits, rejects

    def _encode(self, rows: Dataset, tools: Tools, key: str) -> tuple[pa.Table, pa.Table]:
        """A split's examples, and the rejects for the rows that make none."""

        def encode(batch: pa.Table) -> pa.Table:
            encoded = self._kind.encode(batch, tools)
            for name in self._plan.spec.output.keep:
                encoded = encoded.append_column(name, batch[name].cast(pa.string()))
            return encoded

        disable_progress_bars()
        mapped = rows.with_format("arrow").map(
            encode,
            batched=True,
            batch_size=self._kind.rows_at_once,
            writer_batch_size=None,
            remove_columns=rows.column_names,
            keep_in_memory=True,
            new_fingerprint=key,
        )
        examples = mapped.data.table
        if REASON not in examples.column_names:
            return examples, REJECTS.empty_table()
        unfit = examples[REASON].is_valid()
        rejects = rejects_of_rows(rows.data.table.filter(unfit), examples[REASON].drop_null())
        return examples.drop_columns(REASON).filter(pc.invert(unfit)), rejects

    def _publish(self, split: SplitName, table: pa.Table, examples: int) -> Shard:
        stored = publish_table(self._artifacts.store, "shards", table, self._plan.spec.output.format)
        tokens = sum(len(chunk.flatten()) for chunk in table["input_ids"].chunks)
        return Shard(**stored.model_dump(), split=split, examples=examples, tokens=tokens)


def _without_dictionaries(rows: pa.Table) -> pa.Table:
    """`datasets` has no feature for them."""
    plain = [
        column.cast(pa.large_string()) if pa.types.is_dictionary(column.type) else column for column in rows.columns
    ]
    return pa.table(plain, names=rows.column_names)
