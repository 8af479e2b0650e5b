"""What `select` knows of the labels of a row that has one for each word."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import xxhash

from shardline.fingerprints.hashing import exact_hashes
from shardline.fingerprints.schema import Fingerprint
from shardline.jit import Array, at, kernel, padded, put


def word_label_fingerprints(labels: pa.LargeListArray, class_of: Callable[[str], str]) -> dict[str, Any]:
    """`labels` has lists of dictionary-encoded spellings, and `class_of` is equal for two spellings of one class."""
    spellings, codes, sizes = WordLabels.of(labels)
    hashes = np.array([xxhash.xxh3_64_intdigest(class_of(each).encode()) for each in spellings], np.uint64).take(codes)
    offsets = np.cumulative_sum(sizes, dtype=np.int64, include_initial=True) * hashes.itemsize
    sequences = exact_hashes([(padded(hashes.view(np.uint8)), offsets)])[:, 0].astype(np.int32)
    return {Fingerprint.WORD_LABELS: labels, Fingerprint.LABEL_SEQUENCE: sequences}


def with_narrow_codes(fingerprints: pa.Table) -> pa.Table:
    """For storing, since four bytes a word would outweigh all other fingerprints."""
    if (place := fingerprints.schema.get_field_index(Fingerprint.WORD_LABELS)) < 0 or not len(fingerprints):
        return fingerprints
    labels = fingerprints[place].combine_chunks()
    spellings, codes = labels.values.dictionary, labels.values.indices.to_numpy()
    narrow = pa.DictionaryArray.from_arrays(codes.astype(np.min_scalar_type(len(spellings))), spellings, safe=False)
    return fingerprints.set_column(
        place, Fingerprint.WORD_LABELS, pa.LargeListArray.from_arrays(labels.offsets, narrow)
    )


@kernel
def _count_codes(codes: Array, sizes: Array, rows: Array, totals: Array) -> None:
    start = 0
    for row in range(len(rows)):
        for word in range(start, start + sizes[row] * rows[row]):
            put(totals, at(codes, word), at(totals, at(codes, word)) + 1)
        start += sizes[row]


class WordLabels(NamedTuple):
    """The labels of some rows, in a byte a word unless there are many classes."""

    spellings: list[str]
    codes: Array
    sizes: Array
    """How many of the codes each row has."""

    @classmethod
    def of(cls, labels: pa.LargeListArray) -> Self:
        flat = labels.flatten()
        codes = flat.indices.to_numpy().astype(np.min_scalar_type(len(flat.dictionary)))
        return cls(flat.dictionary.to_pylist(), codes, labels.value_lengths().to_numpy().astype(np.int32))

    def counts(self, rows: Array) -> dict[str, int]:
        """The words of each spelling, in the rows that a mask marks."""
        _count_codes(self.codes, self.sizes, rows, totals := np.zeros(len(self.spellings), np.int64))
        return {
            spelling: total for spelling, total in sorted(zip(self.spellings, totals.tolist(), strict=True)) if total
        }
