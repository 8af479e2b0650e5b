"""A unit's selected rows, as a `DatasetDict`, to a shard of each split and its origins."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict, DatasetInfo, Features

from shardline.artifacts import keys
from shardline.artifacts.cache import Artifacts, CacheLost
from shardline.artifacts.descriptors import SourcePlan, Tokenized, TokenizeJob
from shardline.catalog.origins import ORIGIN_COLUMNS, ORIGINS, origins_of, take_by_owner
from shardline.catalog.rejects import REJECTS, publish_rejects
from shardline.catalog.verifying import read_tokenizer_file
from shardline.cleaning.rejects import count_reasons
from shardline.errors import DatasetError
from shardline.jit import Array, start_numba
from shardline.kinds import kind_of
from shardline.kinds.base import EncodeContext
from shardline.kinds.masking import Masker
from shardline.shuffling import shuffled
from shardline.spec.base import SPLITS, SplitName
from shardline.stages.tokenize.examples import arranged, encoded, sift
from shardline.stages.tokenize.publishing import publish_shard, store_identities
from shardline.stages.tokenize.statistics import token_stats
from shardline.stages.tokenize.token_classes import token_classes
from shardline.storage.arrow_files import decode_table
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.engines import choose_engine
from shardline.tokenization.reference import Reference
from shardline.tokenization.resolving import DEFINITION


class ShardWriter:
    def __init__(
        self, plan: SourcePlan, artifacts: Artifacts, kernels_trusted: bool, text_bytes: int, cores: int
    ) -> None:
        self._plan, self._artifacts, self._schema = plan, artifacts, plan.shard_schema
        self._kind = kind_of(plan.spec)
        try:
            definition = read_tokenizer_file(artifacts.store, plan.tokenizer, DEFINITION)
        except DatasetError:
            artifacts.store.delete([path := f"{plan.tokenizer.folder}/{DEFINITION}"])
            raise CacheLost(f"{artifacts.store.uri(path)} is lost or damaged. Start a new build.") from None
        self._reference = Reference(definition.decode(), self._kind.framing(plan.tokenizer, plan.max_length))
        self._masker = Masker(self._reference)
        self._engine = None
        if kernels_trusted:
            device = plan.spec.tokenizer.device
            self._engine = choose_engine(definition.decode(), self._reference, device, text_bytes, cores)
        start_numba()
        self.on_gpu = self._engine is not None and self._engine.name == "cuda"

    def write(self, job: TokenizeJob, rows: pa.Table, fate: Array) -> Tokenized:
        plan, store, encoder = self._plan, self._artifacts.store, Encoder(self._reference, self._engine)
        context = EncodeContext(encoder, self._masker, plan.tokenizer, plan.max_length, job.label_ids)
        members = {split: np.flatnonzero(fate == number) for number, split in enumerate(SPLITS)}
        orders = {
            split: each[shuffled(len(each), plan.spec.split.seed)] for split, each in members.items() if len(each)
        }
        spent = {*ORIGIN_COLUMNS, *self._kind.spent_columns} - {*plan.spec.output.keep}
        splits = _dataset_dict(rows.select([name for name in rows.column_names if name not in spent]), orders, job.key)
        all_examples, unfit, shards = [], [REJECTS.empty_table()], []
        origins, identities = origins_of(rows), []
        if path := job.selection.identities:  # the same origins must be the same file when they are carried over
            origins, own = origins.cast(ORIGINS), decode_table(self._artifacts.get(path))
        specials, classes = plan.tokenizer.specials["single"], {}
        # The disk or the network works while the next split is encoded.
        with ThreadPoolExecutor(len(SPLITS)) as storing:
            for split, order in orders.items():
                examples, positions, rejects = sift(self._encode(splits.pop(split), context), rows, order)
                unfit.append(rejects)
                if len(examples):
                    table, owners = arranged(
                        examples, positions, self._schema, plan.max_length, plan.spec.split.seed, specials
                    )
                    traced = take_by_owner(origins, owners)
                    shards.append(storing.submit(publish_shard, store, plan, split, table, traced, len(examples)))
                    identities += [store_identities(self._artifacts, take_by_owner(own, owners))] if path else []
                    all_examples.append(examples)
                    classes[split] = token_classes(table, self._schema)
            stored_rejects = publish_rejects(store, rejects := pa.concat_tables(unfit))
        return Tokenized(
            shards=[shard.result() for shard in shards],
            rejects=stored_rejects,
            set_aside=count_reasons(rejects),
            tokens=token_stats(all_examples, plan, encoder),
            engines=+encoder.rows_by_engine,
            identities=identities,
            encoding=keys.encoding_key(plan) if path else None,
            token_classes=classes,
        )

    def _encode(self, rows: Dataset, context: EncodeContext) -> pa.Table:
        # Not `map`, which would copy each result twice more to write it.
        batches = rows.with_format("arrow").iter(self._kind.rows_at_once or len(rows))
        return pa.concat_tables(encoded(self._kind, batch, context, self._schema) for batch in batches)


def _dataset_dict(rows: pa.Table, orders: dict[SplitName, Array], fingerprint: str) -> DatasetDict:
    # `datasets` has no feature for dictionaries.
    types = [pa.large_string() if pa.types.is_dictionary(each) else each for each in rows.schema.types]
    schema = pa.schema(zip(rows.column_names, types, strict=True))
    info = DatasetInfo(features=Features.from_arrow_schema(schema))
    return DatasetDict(
        {
            split: Dataset(rows.take(order).cast(schema), info, fingerprint=fingerprint)
            for split, order in orders.items()
        }
    )
