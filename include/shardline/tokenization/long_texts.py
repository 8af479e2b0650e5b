"""A very long text's ids, piece by piece. Given it whole, the library takes over a hundred times its size in memory."""

import re
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer, models

from shardline.jit import Array

PIECE_CHARACTERS = 1 << 16
_OVERLAP = 1 << 11
_SHIFTS = 128
"""In a run of one character, a piece must start in step with the tokens, and few tokens are longer than this."""


def leading_ids(tokenizer: Tokenizer, text: str, limit: int) -> Array:
    """The first `limit` ids, with no special tokens. The tokenizer must not truncate."""
    pieces, count = [], 0
    for piece in _pieces(tokenizer, text):
        pieces.append(np.array(piece, np.int32))
        if (count := count + len(piece)) >= limit:
            break
    return np.concatenate(pieces)[:limit]


def _pieces(tokenizer: Tokenizer, text: str) -> Iterator[list[int]]:
    """Pieces overlap, and are joined only where neither the end of one nor the start of the next has an effect."""

    def ids(start: int, stop: int) -> list[int]:
        return tokenizer.encode_batch_fast([text[start:stop]], add_special_tokens=False)[0].ids

    def edge(position: int) -> int:
        found = edges.search(text, position)
        return found.start() if found else len(text)

    def end_after(position: int) -> tuple[int, int]:
        """Where a piece's overlap with the next starts, and where the piece stops."""
        return (overlap := edge(position)), edge(overlap + _OVERLAP)

    edges = _edges_for(tokenizer)
    start, given, (overlap, stop) = 0, 0, end_after(PIECE_CHARACTERS)
    piece = ids(start, stop)
    while stop < len(text):
        next_overlap, next_stop = end_after(stop + max(PIECE_CHARACTERS, (overlap - start) // 2))
        for next_start in range(overlap, overlap + (1 if edges.pattern else _SHIFTS)):
            shared = ids(next_start, stop)
            half = (len(shared) + 1) // 2
            joint = len(piece) - len(shared) + half
            if shared and joint >= max(given, 1) and piece[joint - 1 :] == shared[half - 1 :]:
                break
        else:
            shared = []
        if shared and (following := ids(next_start, next_stop))[:half] == shared[:half]:
            yield piece[given:joint]
            start, given, piece = next_start, half, following
        else:
            piece = ids(start, next_stop)
        overlap, stop = next_overlap, next_stop
    yield piece[given:]


def _edges_for(tokenizer: Tokenizer) -> re.Pattern[str]:
    """Where a piece may start or stop. Unigram weighs a word as a whole, so its words stay whole."""
    if not isinstance(tokenizer.model, models.Unigram):
        return re.compile("")
    splits_words = tokenizer.pre_tokenizer and len(tokenizer.pre_tokenizer.pre_tokenize_str("a b")) > 1
    return re.compile(r"[ \n]" if splits_words else r"\Z")
