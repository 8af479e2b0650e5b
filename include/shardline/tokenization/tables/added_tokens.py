"""The tokens that are cut out of a text before the model sees it."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer

from shardline.jit import Array
from shardline.tokenization.kernels.layout import ADDED_ROOT, NEEDS_REFERENCE
from shardline.tokenization.tables.common import Links, NoKernel


def add_to_trie(
    links: Links, tokenizer: Tokenizer, structure: dict[str, Any], text_is_kept: bool
) -> tuple[Array, Array, bool]:
    """Returns `Tables.added_starts`, `added_ranges` and `can_cut`. `text_is_kept` if normalizing keeps safe text."""

    def search_of(token: dict[str, Any]) -> str:
        """The reference searches the raw text, then the normalized. It finds special tokens even to skip them."""
        if token["special"] and tokenizer.encode_special_tokens:
            return "skipped"
        return "normalized" if token["normalized"] else "raw"

    tokens = structure["added_tokens"]
    matched = [token for token in tokens if search_of(token) != "skipped"]
    rivals = {
        search: _Overlaps([other["content"] for other in tokens if search_of(other) != search])
        for search in set(map(search_of, matched))
    }
    starts = np.zeros((256, 256) if matched else (1, 1), np.uint8)
    for token in matched:
        content, normalizer = token["content"], tokenizer.normalizer
        if token["normalized"] and normalizer and not (text_is_kept and normalizer.normalize_str(content) == content):
            raise NoKernel(f"its added token {content!r} is matched after normalizing")
        is_plain = not (token["lstrip"] or token["rstrip"] or token["single_word"])
        is_plain = is_plain and not rivals[search_of(token)].can_overlap(content)
        data = content.encode()
        links.add_token(ADDED_ROOT, data, token["id"] if is_plain else NEEDS_REFERENCE)
        starts[data[0], data[1] if len(data) > 1 else slice(None)] = 1
    ranges = np.flatnonzero(np.diff(starts.any(axis=1), prepend=False, append=False)).reshape(-1, 2) - [0, 1]
    return starts.ravel(), ranges.ravel(), not any(" " in token["content"].lstrip(" ") for token in matched)


class _Overlaps:
    """Some tokens, ready to be compared with thousands of others."""

    def __init__(self, tokens: list[str]) -> None:
        self._tokens, self._joined = set(tokens), "\0".join(tokens)
        self._sizes = set(map(len, tokens))
        self._starts = {token[:size] for token in tokens for size in range(1, len(token))}
        self._ends = {token[size:] for token in tokens for size in range(1, len(token))}

    def can_overlap(self, other: str) -> bool:
        places = range(len(other))
        return (
            other in self._joined
            or any(other[place:] in self._starts or other[:place] in self._ends for place in places)
            or any(other[place : place + size] in self._tokens for size in self._sizes for place in places)
        )
