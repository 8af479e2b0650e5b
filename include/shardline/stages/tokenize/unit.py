"""What a worker of `tokenize` does with one unit."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict, DatasetInfo, Features

from shardline.artifacts.cache import Artifacts, CacheLost
from shardline.artifacts.descriptors import Plan, Tokenized, TokenizeJob
from shardline.catalog.manifest import Shard
from shardline.catalog.tables import publish_rejects, publish_table
from shardline.cleaning.rejects import count_reasons, rejects_of_rows
from shardline.jit import start_numba
from shardline.kinds import kind_of
from shardline.kinds.base import EncodeContext, without_unfit
from shardline.kinds.masking import Masker
from shardline.selection import fates
from shardline.shuffling import shuffled
from shardline.spec.base import SPLITS, SplitName
from shardline.stages.tokenize.statistics import token_stats
from shardline.storage.arrow_files import decode_table
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.engines import choose_driver
from shardline.tokenization.reference import Reference
from shardline.tokenization.resolving import DEFINITION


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
        start_numba()
        self.on_gpu = self._driver is not None and self._driver.name == "cuda"

    def __call__(self, job: TokenizeJob) -> Tokenized:
        plan, encoder = self._plan, Encoder(self._reference, self._driver)
        context = EncodeContext(encoder, self._masker, plan.tokenizer, plan.max_length, job.label_ids)
        splits, dropped, reasons = self._selected_rows(job)
        encoded, unfit, shards, columns = [], [], [], []
        with ThreadPoolExecutor(
            len(SPLITS)
        ) as storing:  # the disk or the network works while the next split is encoded
            for split in list(splits):
                examples, rejects = self._encode(splits.pop(split), context)
                unfit.append(rejects)
                if len(examples):
                    arranged = self._kind.arrange(examples, plan.max_length)
                    shards.append(storing.submit(self._publish, split, arranged, len(examples)))
                    encoded.append(examples)
                    columns = arranged.column_names
            rejects = pa.concat_tables([rejects_of_rows(dropped, reasons), *unfit])
            stored_rejects = publish_rejects(self._artifacts.store, rejects)
        cut_at = self._reference.framing.max_length
        tokenized = Tokenized(
            shards=[shard.result() for shard in shards],
            columns=columns,
            rejects=stored_rejects,
            set_aside=count_reasons(rejects),
            tokens=token_stats(encoded, cut_at, self._unknown_id, encoder.spelled),
            engines=+encoder.rows_by_engine,
        )
        return self._artifacts.save(job.key_for(self._trusted), tokenized)

    def _selected_rows(self, job: TokenizeJob) -> tuple[DatasetDict, pa.Table, pa.Array]:
        """Each split's rows in their shuffled order, then the other rows and why they are set aside."""
        rows = decode_table(self._artifacts.get(job.unit.rows)).combine_chunks()
        fate = decode_table(self._artifacts.get(job.fates))["fate"].to_numpy()
        aside = fate >= len(SPLITS)
        info = DatasetInfo(features=Features.from_arrow_schema(_without_dictionaries(rows[:0]).schema))
        splits = DatasetDict()
        for number, split in enumerate(SPLITS):
            if len(members := np.flatnonzero(fate == number)):
                order = members[shuffled(len(members), self._plan.spec.split.seed)]
                splits[split] = Dataset(_without_dictionaries(rows.take(order)), info, fingerprint=job.key)
        return splits, rows.filter(aside), pa.array(fates.NAMES).take(fate[aside])

    def _encode(self, rows: Dataset, context: EncodeContext) -> tuple[pa.Table, pa.Table]:
        """A split's examples, and the rejects for the rows that make none."""
        batches = []
        # Not `map`, which would copy each result twice more to write it.
        for batch in rows.with_format("arrow").iter(self._kind.rows_at_once or len(rows)):
            encoded = self._kind.encode(batch, context)
            for name in self._plan.spec.output.keep:
                encoded = encoded.append_column(name, batch[name].cast(pa.string()))
            batches.append(encoded)
        return without_unfit(pa.concat_tables(batches), rows.data.table)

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
