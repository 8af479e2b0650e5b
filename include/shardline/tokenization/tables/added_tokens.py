"""The tokens that are cut out of a text before the model sees it."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer

from shardline.jit import Array
from shardline.tokenization.kernels.layout import ADDED_ROOT, NEEDS_REFERENCE
from shardline.tokenization.tables.common import Links, NoKernel

_MOST_TOKENS = 2000


def add_to_trie(
    links: Links, tokenizer: Tokenizer, structure: dict[str, Any], text_is_kept: bool
) -> tuple[Array, bool]:
    """Returns `Tables.added_starts` and `Tables.can_cut`. `text_is_kept` if normalizing keeps safe text."""

    def search_of(token: dict[str, Any]) -> str:
        """The reference searches the raw text, then the normalized. It finds special tokens even to skip them."""
        if token["special"] and tokenizer.encode_special_tokens:
            return "skipped"
        return "normalized" if token["normalized"] else "raw"

    tokens = structure["added_tokens"]
    matched = [token for token in tokens if search_of(token) != "skipped"]
    if len(matched) > _MOST_TOKENS:
        raise NoKernel(f"it has over {_MOST_TOKENS:,} added tokens")
    starts = np.zeros((256, 256) if matched else (1, 1), np.uint8)
    for token in matched:
        content, normalizer = token["content"], tokenizer.normalizer
        if token["normalized"] and normalizer and not (text_is_kept and normalizer.normalize_str(content) == content):
            raise NoKernel(f"its added token {content!r} is matched after normalizing")
        rivals = (other["content"] for other in tokens if search_of(other) != search_of(token))
        is_plain = not (token["lstrip"] or token["rstrip"] or token["single_word"])
        is_plain = is_plain and not any(_can_overlap(content, rival) for rival in rivals)
        data = content.encode()
        links.add_token(ADDED_ROOT, data, token["id"] if is_plain else NEEDS_REFERENCE)
        starts[data[0], data[1] if len(data) > 1 else slice(None)] = 1
    return starts.ravel(), not any(" " in token["content"].lstrip(" ") for token in matched)


def _can_overlap(first: str, second: str) -> bool:
    sizes = range(1, min(len(first), len(second)))
    touching = any(first.endswith(second[:size]) or second.endswith(first[:size]) for size in sizes)
    return touching or first in second or second in first
