"""One batch of records to rows, rejects, and all that `select` may know of the rows."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shardline.catalog.erasure import ERASED
from shardline.catalog.origins import ORIGIN_COLUMNS, ORIGINS, origins_of
from shardline.cleaning.erasing import read_erased, subjects_table
from shardline.cleaning.identifiers import columns_for, identifiers
from shardline.cleaning.keying import Keys, key_columns, without_debezium_fillers
from shardline.cleaning.rejects import rejects_of_records, rejects_of_rows, withheld
from shardline.cleaning.rules import Rules
from shardline.cleaning.sieve import LABEL, VALUE, Sieve
from shardline.fingerprints.contamination import EvaluationNgrams
from shardline.fingerprints.hashing import Buffers, buffers_of, column_hashes, exact_hashes, folded_hashes
from shardline.fingerprints.schema import BRIEF_BYTES, NO_TURN, Fingerprint, table_of
from shardline.fingerprints.shingles import signatures_of
from shardline.formats import Reject
from shardline.formats.batches import BatchReader
from shardline.jit import Array
from shardline.kinds import kind_of
from shardline.kinds.base import once_each
from shardline.labels.classes import AWAITED
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.stages.clean.batch import RETRACTIONS, CleanBatch
from shardline.storage.listing import ListedFile

_WITHOUT_LABEL = Reason.MISSING_LABEL, Reason.UNLABELLED, Reason.UNKNOWN_LABEL


class Cleaner:
    def __init__(
        self, spec: Spec, evaluation: EvaluationNgrams | None = None, erased: Array | None = None, grouped: bool = False
    ) -> None:
        """`erased` has the hashes of `clean.erase`, if they have been read already. `grouped`: other sources are."""
        self.spec, self._beside_groups = spec, grouped
        self.kind = kind_of(spec)
        self._rules = Rules(spec.clean)
        self._evaluation = evaluation
        erase, source = spec.clean.erase, spec.source
        self._erased = read_erased(erase.uri) if erase and erased is None else erased
        subjects = columns_for([erase.column] if erase else [], required=False)
        self.columns = once_each([*self.kind.columns, *subjects])
        """Those to read."""
        self._unstored = [column.name for column in self.columns[len(self.kind.columns) :]]
        self._bookkeeping = {column.name for column in key_columns(source)} - {
            *spec.output.keep,
            *(column.name for column in self.kind.task_columns),
            spec.split.group_by,
            spec.split.date_column,
        }

    def for_files(self, files: Sequence[ListedFile]) -> Cleaner:
        """Itself, unless they are of a mix and lack the column of `split.group_by`. Then one that goes by the task."""
        spec, name = self.spec, self.spec.split.group_by
        if not (name and spec.source_name) or any(each.name == name for each in self.kind.task_columns):
            return self
        columns = [each._replace(required=False) if each.name == name else each for each in self.columns]
        reading = BatchReader(columns, spec.source.layout, self.kind.reads_plain_text)
        has_values = any(batch.records[name].null_count < len(batch.records) for batch in reading.batches(files))
        if has_values or any(name in found for found in reading.found.values()):
            return self
        split = spec.split.model_copy(update={"group_by": next(iter(spec.task.pair), None)})
        return Cleaner(spec.model_copy(update={"split": split}), self._evaluation, self._erased, grouped=True)

    def clean(self, records: pa.Table, unparsed: list[tuple[str, Reject]]) -> CleanBatch:
        sieve, source = Sieve(records, self._unstored), self.spec.source
        subjects = self._erase(sieve)
        keys = Keys(sieve, self.spec) if source.key else None
        if keys:
            unparsed = without_debezium_fillers(sieve, unparsed, self.spec.task.prompt_columns)
        self.kind.parse(sieve)
        placing = self._placing(sieve) | ({Fingerprint.RECORD_KEY: keys.hashes[:, 0]} if keys else {})
        # Before the rules too, since the evaluation files have not been through them.
        raw_matches = self._rules.changes_text and self._contaminated(lambda name: buffers_of(sieve.column(name)))
        self.kind.clean(sieve, self._rules)
        if source.label_files:
            sieve.pardon(waiting := sieve.marked(*_WITHOUT_LABEL))
            sieve.frame.loc[waiting, LABEL] = AWAITED
        self._rules.filter(sieve)
        unneeded = {*self.kind.text_columns} - {*sieve.source_columns, *self.kind.split_columns}
        rows = sieve.kept(without=() if self._evaluation else unneeded)
        if LABEL in rows.column_names:
            rows = rows.set_column(rows.column_names.index(LABEL), LABEL, rows[LABEL].dictionary_encode())
        fingerprints = self._fingerprints(rows) | {name: values[sieve.standing] for name, values in placing.items()}
        if raw_matches is not False:
            fingerprints[Fingerprint.CONTAMINATED] |= raw_matches[sieve.standing]
        rows = rows.select(
            [name for name in rows.column_names if name in (*sieve.source_columns, *ORIGIN_COLUMNS, LABEL, VALUE)]
        )
        if keys or source.snapshots:
            fingerprints[Fingerprint.CONTENT] = self._contents(rows, fingerprints[Fingerprint.EXACT_LOW])
        return CleanBatch(
            rows,
            table_of(fingerprints),
            self._rejects(sieve, unparsed),
            sieve.rewritten,
            sieve.unknown_keys,
            retractions=RETRACTIONS.empty_table() if keys else self._retractions(sieve),
            entries=keys.entries(sieve.standing) if keys else None,
            subjects=subjects,
        )

    def _erase(self, sieve: Sieve) -> pa.Table | None:
        if not (erase := self.spec.clean.erase) or self._erased is None:
            return None
        subjects = subjects_table(sieve.records, erase.column, self._erased)
        sieve.set_aside(subjects[ERASED], Reason.ERASED)
        return subjects

    def _rejects(self, sieve: Sieve, unparsed: list[tuple[str, Reject]]) -> pa.Table:
        settings, of_records = self.spec.clean, rejects_of_records(unparsed)
        if settings.redact or settings.erase:  # what cannot be parsed cannot be redacted or traced to anyone
            of_records = withheld(of_records, True)
        of_rows = rejects_of_rows(*sieve.rejected(as_read=not settings.redact))
        if settings.erase:
            nobodys = identifiers(sieve.records, settings.erase.column).is_null()
            of_rows = withheld(of_rows, nobodys.filter(~sieve.standing))
        return pa.concat_tables([of_records, of_rows])

    def _contents(self, rows: pa.Table, texts: Array) -> Array:
        """From the hashes of the texts, and all else that is not only there to place a record."""
        passed_over = {*ORIGIN_COLUMNS, *self.kind.dedupe_columns, *self._bookkeeping}
        others = [rows[name].cast(pa.large_string()) for name in rows.column_names if name not in passed_over]
        return texts * 3 + column_hashes(others)[:, 0] if others else texts

    def _placing(self, sieve: Sieve) -> dict[str, Array]:
        """What decides the split, taken before any rule has run, so that changing the rules moves no row."""

        def trimmed(name: str) -> Buffers:
            return buffers_of(pa.array(sieve.frame[name].str.strip()))

        split, placing = self.spec.split, dict[str, Array]()
        if split.group_by:
            sieve.set_aside(sieve.frame[split.group_by].fillna("").str.strip() == "", Reason.MISSING_GROUP)
        if split.group_by or self._beside_groups or self._rules.changes_text:
            names = [split.group_by] if split.group_by else self.kind.split_columns
            placing[Fingerprint.SPLIT_KEY] = folded_hashes(list(map(trimmed, names)))
            if self.kind.later_split_columns and not split.group_by:
                placing[Fingerprint.LATER_SPLIT_KEYS] = _turn_hashes(list(map(trimmed, self.kind.later_split_columns)))
        if split.date_column:
            starts = sieve.frame[split.date_column].str.strip().str[:10]
            days = pd.to_datetime(starts, format="%Y-%m-%d", errors="coerce")
            sieve.set_aside(days.isna(), Reason.BAD_DATE)
            placing[Fingerprint.DAY] = days.to_numpy("datetime64[D]").astype(np.int32)
        return placing

    def _contaminated(self, buffers: Callable[[str], Buffers]) -> Any:
        return self._evaluation is not None and self._evaluation.found_in(list(map(buffers, self.kind.text_columns)))

    def _fingerprints(self, rows: pa.Table) -> dict[str, Any]:
        buffers = cache(lambda name: buffers_of(rows[name]))
        as_chats = self.kind.as_chats(rows)
        texts = map(buffers_of, as_chats) if as_chats else map(buffers, self.kind.dedupe_columns)
        exact, prompt = exact_hashes(list(texts)), list(map(buffers, self.kind.split_columns))
        found: dict[str, object] = {
            Fingerprint.EXACT_LOW: exact[:, 0],
            Fingerprint.EXACT_HIGH: exact[:, 1],
            Fingerprint.PROMPT: folded_hashes(prompt),
        }
        if self.kind.answer_columns and self.spec.clean.dedupe == "near":
            found[Fingerprint.ANSWER] = folded_hashes(list(map(buffers, self.kind.answer_columns))).astype(np.int32)
        if LABEL in rows.column_names:
            found[Fingerprint.LABEL] = rows[LABEL]
        if VALUE in rows.column_names:
            found[Fingerprint.VALUE] = rows[VALUE].to_numpy().view(np.int32)
        found |= self.kind.label_fingerprints(rows)
        if self.spec.finds_near_copies:
            found[Fingerprint.SIGNATURE] = signatures_of(prompt)
        if later := list(map(buffers, self.kind.later_split_columns)):
            found[Fingerprint.LATER_PROMPTS] = _turn_hashes(later)
            sizes = np.column_stack([np.diff(offsets) for _, offsets in (*prompt, *later[:-1])])
            found[Fingerprint.BRIEF] = (sizes <= BRIEF_BYTES).astype(np.uint8)
            if self.spec.finds_near_copies:
                found[Fingerprint.LATER_SIGNATURES] = np.hstack([signatures_of([turn]) for turn in later])
        if self._evaluation:
            found[Fingerprint.CONTAMINATED] = self._contaminated(buffers)
        return found

    def _retractions(self, sieve: Sieve) -> pa.Table:
        """The records that say that a text has none of the classes, and how many rows come before each."""
        marked = sieve.marked(Reason.UNLABELLED, Reason.UNKNOWN_LABEL)
        if not marked.any():
            return RETRACTIONS.empty_table()
        exact = exact_hashes([buffers_of(sieve.column(name).filter(marked)) for name in self.kind.dedupe_columns])
        origins = origins_of(sieve.records).filter(marked).cast(ORIGINS)
        return pa.table([exact[:, 0], np.cumsum(sieve.standing)[marked], *origins.columns], RETRACTIONS.names)


def _turn_hashes(turns: list[Buffers]) -> Array:
    return np.column_stack([np.where(np.diff(turn[1]), folded_hashes([turn]), NO_TURN) for turn in turns])
