"""The first rows of a source, through cleaning and tokenizing. Nothing is stored."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.cleaning.rejects import count_reasons
from shardline.cleaning.sieve import LABEL
from shardline.commands.proposing.feed import Feed
from shardline.commands.proposing.record_keys import propose_key
from shardline.errors import InputError
from shardline.fingerprints.schema import Fingerprint
from shardline.fingerprints.word_labels import WordLabels
from shardline.formats.batches import BatchReader
from shardline.kinds.base import EncodeContext
from shardline.kinds.masking import Masker
from shardline.labels.classes import split_labels
from shardline.reasons import explained
from shardline.report.samples import Example, examples_of
from shardline.spec import Spec
from shardline.stages.clean.cleaner import Cleaner
from shardline.stages.plan import max_length_of
from shardline.stages.plan.bundles import list_places
from shardline.stages.tokenize.examples import arranged, encoded, sift
from shardline.storage.listing import ListedFile
from shardline.tokenization.encoder import NO_LIMIT, Encoder
from shardline.tokenization.reference import Reference
from shardline.tokenization.resolving import DEFINITION, resolve_tokenizer
from shardline.training.collators import Collator

_MOST_ROWS, _MOST_BYTES = 2000, 2 << 20


class Preview(NamedTuple):
    read: int
    examples: list[Example]
    batch: dict[str, list[Any]]
    rejects: list[dict[str, Any]]
    max_length: int
    share_over: float
    length_for_99_percent: int
    proposed: list[str]
    """Lines for the spec's `source`, if it has no key and the records seem to have one."""


def preview_rows(spec: Spec, shown: int) -> Preview:
    cleaner, (facts, folder) = Cleaner(spec), resolve_tokenizer(spec.tokenizer)
    max_length = max_length_of(spec, facts)
    every_file = [file for listed, _ in list_places(spec) for file in listed]
    files = every_file[:200]
    cleaner = cleaner.for_files(files[:1])
    kind = cleaner.kind
    if (
        first := next(BatchReader(cleaner.columns, spec.source.layout, kind.reads_plain_text).batches(files), None)
    ) is None:
        raise InputError(f"No usable rows in {files[0].uri}: {explained({})}")
    records = first.records[: min(_MOST_ROWS, 1 + len(first.records) * _MOST_BYTES // max(first.raw_bytes, 1))]
    cleaned = cleaner.clean(records, first.unparsed[:_MOST_ROWS])
    if not len(rows := cleaned.rows):
        raise InputError(f"No usable rows at the start of {files[0].uri}: {explained(count_reasons(cleaned.rejects))}")
    cells = rows[LABEL].unique().to_pylist() if LABEL in rows.column_names else []
    labels = sorted({label for cell in cells for label in split_labels(cell)})
    if Fingerprint.WORD_LABELS in cleaned.fingerprints.column_names:
        labels = WordLabels.of(cleaned.fingerprints[Fingerprint.WORD_LABELS].combine_chunks()).spellings

    schema, definition = (
        spec.shard_schema(facts.pad_id, facts.token_types),
        (folder / DEFINITION).read_text(encoding="utf-8"),
    )

    def encode(limit: int) -> tuple[pa.Table, Reference]:
        reference = Reference(definition, kind.framing(facts, limit))
        ids = {label: number for number, label in enumerate(labels)}
        context = EncodeContext(Encoder(reference), Masker(reference), facts, limit, ids)
        return encoded(kind, rows, context, schema), reference

    uncut = encode(NO_LIMIT)[0]
    bound = [column.name for column in schema.sequences if not column.max_length]
    lengths = np.max([pc.list_value_length(uncut[name]).to_numpy() for name in bound], axis=0)
    table, reference = encode(max_length)
    table, positions, unfit = sift(table, rows, np.arange(len(rows)))
    batch = {}
    if len(table):
        table, _ = arranged(
            table[:shown], positions[:shown], schema, max_length, spec.split.seed, facts.specials["single"]
        )
        # The ids of classes are left out, since a build may number them otherwise.
        names = [each.name for each in schema.model_columns if each.stored and each.role != "classes"]
        (batch,) = Collator(schema).batches({name: table[name].combine_chunks() for name in names}, [len(table)])
    return Preview(
        read=cleaned.read,
        examples=examples_of(table[:shown].to_pylist(), schema, reference.tokenizer, labels),
        batch={name: values.tolist() for name, values in batch.items() if np.ndim(values) == 2},
        rejects=cleaned.rejects.to_pylist() + unfit.to_pylist(),
        max_length=max_length,
        share_over=float(np.mean(lengths > max_length)),
        length_for_99_percent=int(np.quantile(lengths, 0.99, method="higher")),
        proposed=_proposed_key(spec, every_file),
    )


def _proposed_key(spec: Spec, files: list[ListedFile]) -> list[str]:
    if spec.source.key or spec.source.splits:
        return []
    proposal = propose_key(Feed(files, spec.source.layout))
    return proposal.lines() if proposal else []
