"""Text that many rows share word for word, such as a preamble. It says nothing of whether two of them are alike."""

from collections.abc import Sequence

import numpy as np

from shardline.catalog.claims import Template
from shardline.fingerprints.schema import CROWD_ROWS
from shardline.fingerprints.shingles import Pairs, signatures_from
from shardline.jit import Array

_SHARED = 0.8
"""The share of a crowd's rows that have each pair of its template."""
_WORDING = 0.2
"""The share that have a pair of one of its wordings."""
_TELLING_RUN = 5
"""The pairs that four words make."""
_LEAST_PAIRS = 16
"""A shorter text cannot make different rows near copies. It is what they ask, in other frames."""
_TABLE_BITS = 24


def template_of(pairs: Pairs, answers_differ: bool) -> Template | None:
    """The template that some alike rows are filled into, or None if they are copies of one text.

    Copies are edited anywhere, so few have all of the common text, or else differ only by a byline or a number that has
    no bearing on the answer.
    """
    count = int(pairs.rows[-1]) + 1
    hashes, numbers = np.unique(pairs.hashes, return_inverse=True)
    occurrences = np.sort(numbers * count + pairs.rows)
    once_a_row, rows = np.divmod(occurrences[np.diff(occurrences, prepend=-1) > 0], count)
    having = np.bincount(once_a_row)
    shared = hashes[is_shared := having >= _SHARED * count]
    held = np.bincount(rows[is_shared[once_a_row]], minlength=count)
    runs = _longest_runs(~is_shared[numbers], pairs.rows, count)
    mostly_shared = 2 * (np.bincount(rows) - held) <= held
    filled_in = (held == len(shared)) & mostly_shared & (runs >= (1 if answers_differ else _TELLING_RUN))
    if len(shared) < _LEAST_PAIRS or 2 * np.count_nonzero(filled_in) < count:
        return None
    wordings = hashes[having >= max(CROWD_ROWS, _WORDING * count)]
    (signature,) = signatures_from(Pairs(shared, np.zeros(len(shared), np.int32)), 1)
    return Template(signature=signature.tolist(), pairs=np.union1d(shared, wordings).tolist())


def _longest_runs(flags: Array, rows: Array, count: int) -> Array:
    run_numbers = (np.cumsum(~flags) + rows)[flags]
    longest = np.zeros(count, np.int64)
    np.maximum.at(longest, rows[flags], np.bincount(run_numbers)[run_numbers])
    return longest


class Discount:
    """Makes signatures that leave out the text of known templates."""

    def __init__(self, templates: Sequence[Template]) -> None:
        self.signatures = np.array([template.signature for template in templates], np.uint32)
        self._shared = np.zeros(1 << _TABLE_BITS, bool)
        for template in templates:
            self._shared[_slots(np.array(template.pairs))] = True

    def sign(self, pairs: Pairs, rows: int) -> Array:
        """Signatures in which templates count in full up to half of a row, and not at all from two thirds.

        They fade in between, since a threshold would part the near copies that lie on either side of it.
        """
        shared = self._shared[_slots(pairs.hashes)]
        theirs, own = (np.bincount(pairs.rows[mask], minlength=rows) for mask in (shared, ~shared))
        weight = np.where(own, 2 * own / np.maximum(theirs, 1) - 1, 1)
        counted = ~shared | ((pairs.hashes >> 24 & 0xFFFF) < weight[pairs.rows] * 0x10000)
        return signatures_from(Pairs(pairs.hashes[counted], pairs.rows[counted]), rows)


def _slots(hashes: Array) -> Array:
    return hashes >> 64 - _TABLE_BITS & (1 << _TABLE_BITS) - 1
