"""BPE's merges, whether of bytes or of characters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shardline.jit import Array
from shardline.tokenization.kernels.bpe import MERGES, SEAM_BITS, fill_seams
from shardline.tokenization.kernels.layout import pair
from shardline.tokenization.tables.common import Links, NoKernel

Merges = Sequence[tuple[str, str]]


def merges_of(model: dict[str, Any]) -> Merges:
    if any(model.get(key) for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix")):
        raise NoKernel("its BPE has dropout or marks the parts of words")
    return [(left, right) for left, right in model["merges"] if left and right]


def add_merges(links: Links, vocabulary: dict[str, int], merges: Merges, byte_tokens: Sequence[str]) -> Array:
    """Returns `Tables.spellings`."""
    ids = [vocabulary.get(token, -1) for token in byte_tokens]
    for rank, (left, right) in enumerate(merges):
        links.entries[pair(MERGES + vocabulary[left], vocabulary[right])] = rank
        ids.append(vocabulary[left + right])
    return np.array(ids, np.int32)


def seam_filter(seams: Sequence[tuple[int, int]]) -> Array:
    """`Tables.seams`."""
    bits = np.zeros(1 << SEAM_BITS - 3, np.uint8)
    fill_seams(bits, np.array(seams, np.int64).reshape(-1, 2))
    return bits
