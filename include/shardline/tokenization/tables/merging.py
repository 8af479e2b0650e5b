"""BPE's merges, whether of bytes or of characters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shardline.jit import Array
from shardline.tokenization.kernels.bpe import NUMBER_BITS, SEAM_BITS, fill_merges, fill_seams
from shardline.tokenization.kernels.layout import NO_LINK
from shardline.tokenization.tables.common import NoKernel

Merges = Sequence[tuple[str, str]]


def merges_of(model: dict[str, Any]) -> Merges:
    if any(model.get(key) for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix")):
        raise NoKernel("its BPE has dropout or marks the parts of words")
    return [(left, right) for left, right in model["merges"] if left and right]


def merge_fields(vocabulary: dict[str, int], merges: Merges, byte_tokens: Sequence[str]) -> dict[str, Any]:
    """`Tables.spellings`, `merges` and `merge_shift`."""
    if max([len(merges), *vocabulary.values()]) >> NUMBER_BITS:
        raise NoKernel(f"it has over {1 << NUMBER_BITS:,} tokens or merges")
    ids = [vocabulary.get(token, -1) for token in byte_tokens] + [vocabulary[left + right] for left, right in merges]
    ranks = {(vocabulary[left], vocabulary[right]): rank for rank, (left, right) in enumerate(merges)}
    bits = (2 * len(ranks) + 1).bit_length()
    table = np.full(1 << bits, NO_LINK, np.int64)
    fill_merges(table, 64 - bits, np.array([(*both, rank) for both, rank in ranks.items()], np.int64).reshape(-1, 3))
    return {"spellings": np.array(ids, np.int32), "merges": table, "merge_shift": 64 - bits}


def seam_filter(seams: Sequence[tuple[int, int]]) -> Array:
    """`Tables.seams`."""
    bits = np.zeros(1 << SEAM_BITS - 3, np.uint8)
    fill_seams(bits, np.array(seams, np.int64).reshape(-1, 2))
    return bits
