"""A text or a pair of texts, with a number."""

from typing import override

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.catalog.origins import FILE
from shardline.cleaning.sieve import VALUE, Sieve
from shardline.errors import InputError
from shardline.formats import Column
from shardline.formats.cells import with_sure_points
from shardline.jit import Array
from shardline.kinds.base import EncodeContext
from shardline.kinds.labelled import REDACTED, LabelledKind, first_place
from shardline.labels.numbers import MARK_NAMES, Readings, read_numbers
from shardline.reasons import Reason
from shardline.spec import Spec
from shardline.spec.tasks.regression import Regression

_FRACTION = r"^\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*$"
_MISSING = ["", "nan", "na", "n/a", "null", "none", "\\n"]
_ENOUGH_TO_BE_GROUPED = 20


class RegressionKind(LabelledKind[Regression]):
    def __init__(self, spec: Spec, task: Regression) -> None:
        super().__init__(spec, task, Column(task.label, values=tuple(task.unlabelled), is_numeric=True))
        self._unlabelled = [label.strip().lower() for label in task.unlabelled]
        self._unlabelled += with_sure_points(pa.array(self._unlabelled, pa.string())).to_pylist()
        self._stand_ins = read_numbers(pa.array(task.unlabelled, pa.string())).by(task.decimal_mark or ".")

    @override
    def read_labels(self, sieve: Sieve) -> None:
        cells = self._cells(sieve)
        readings, mark = read_numbers(cells), self._task.decimal_mark
        words = pc.ascii_lower(pc.utf8_trim_whitespace(cells))
        values = readings.by(mark or ".")
        missing = np.asarray(pc.is_in(words, pa.array(_MISSING)))
        unlabelled = np.asarray(pc.is_in(words, pa.array(self._unlabelled, pa.string())))
        unlabelled = unlabelled | np.isin(values, self._stand_ins) | (missing & ("" in self._unlabelled))
        sieve.set_aside(unlabelled, Reason.UNLABELLED)
        sieve.set_aside(missing, Reason.MISSING_LABEL)
        if self.spec.clean.redact:
            sieve.set_aside(pc.match_substring_regex(cells, REDACTED), Reason.REDACTED_LABEL)
        sieve.set_aside(np.isnan(values), Reason.NOT_A_NUMBER)
        if mark:
            self._require_one_mark_a_file(sieve, readings, mark)
        else:
            self._require_no_comma(sieve, readings)
            self._require_no_points_between_thousands(sieve, readings, words)
        sieve.frame[VALUE] = values

    def _cells(self, sieve: Sieve) -> pa.Array:
        """The digits of one long fraction in ten pass for a card's number, so fractions are spared redaction."""
        cells = sieve.column(self._task.label)
        if (given := sieve.unredacted.get(self._task.label)) is not None:
            cells = pc.if_else(pc.match_substring_regex(given, _FRACTION), given, cells)
        return cells.fill_null("")

    def _require_no_comma(self, sieve: Sieve, readings: Readings) -> None:
        """Even 3,5 is refused: where that is written, a 1.234 in another file is likely a thousand times more."""
        has_comma = sieve.frame[self._task.label].str.contains(",", regex=False).to_numpy(bool)
        if (doubtful := sieve.standing & has_comma & ~np.isnan(readings.comma)).any():
            raise InputError(
                f"{self._first(sieve, doubtful)} may have a decimal comma. If it has, set task.decimal_mark to "
                '",". If commas separate thousands, set it to ".".'
            )

    def _require_no_points_between_thousands(self, sieve: Sieve, readings: Readings, cells: pa.Array) -> None:
        """2.884.000 shows them. So does 850 in a file whose many other labels are all like 14.591.

        Decimals would be written either always, or with fewer digits now and then.
        """
        doubtful, ambiguous = sieve.standing & readings.not_by("."), sieve.standing & readings.ambiguous
        if not doubtful.any() and ambiguous.sum() >= _ENOUGH_TO_BE_GROUPED:
            files = sieve.records[FILE].cast(pa.string()).combine_chunks().dictionary_encode().indices.to_numpy()
            whole = sieve.standing & np.asarray(pc.match_substring_regex(cells, r"^[-+]?\d{1,3}$"))
            like_thousands, short, every = (
                np.bincount(files, rows)[files] for rows in (ambiguous, whole, sieve.standing)
            )
            doubtful = ambiguous & (like_thousands >= _ENOUGH_TO_BE_GROUPED) & (short > 0)
            doubtful &= like_thousands + short == every
        if doubtful.any():
            raise InputError(
                f"{self._first(sieve, doubtful)} seems to have points between thousands. If it has, set "
                'task.decimal_mark to ",". If points come before decimals, set it to ".".'
            )

    def _require_one_mark_a_file(self, sieve: Sieve, readings: Readings, mark: str) -> None:
        """A file may go by the other mark, unless it has a cell that only the mark decides."""
        other, ambiguous = sieve.standing & readings.not_by(mark), sieve.standing & readings.ambiguous
        if not (other.any() and ambiguous.any()):
            return
        files = sieve.records[FILE].cast(pa.string())
        if (doubtful := ambiguous & pc.is_in(files, files.filter(other).unique()).to_numpy()).any():
            other &= pc.equal(files, files[int(np.argmax(doubtful))]).to_numpy()
            raise InputError(
                f"{self._first(sieve, doubtful)} can be read in two ways, and task.decimal_mark cannot decide, as "
                f"{self._first(sieve, other)} has no decimal {MARK_NAMES[mark]}. Correct task.decimal_mark, write the "
                "file's numbers as the others are, or leave it out with source.exclude."
            )

    def _first(self, sieve: Sieve, rows: Array) -> str:
        return f"{first_place(sieve, rows)}: the label {sieve.frame[self._task.label].iloc[int(np.argmax(rows))]!r}"

    @override
    def _labels(self, rows: pa.Table, context: EncodeContext) -> pa.ChunkedArray:
        return rows[VALUE]
