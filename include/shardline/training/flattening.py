"""Packed sequences as one flat row, in the form of `transformers.DataCollatorWithFlattening`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline.spec.shard_schema import IGNORED
from shardline.training.padding import Batch, Tokens, padded, width_of


def flattened(tokens: Tokens, lengths: NDArray[np.int64], multiple: int, next_tokens: Iterable[str]) -> Batch:
    """All sequences in one row, whose padding is one more sequence. Each one's first `next_tokens` are not trained."""
    total = int(lengths.sum())
    # No attention mask: given one, `transformers` would not look for the boundaries.
    (batch,) = padded(tokens, np.array([total] if total else [], np.int64), [(0, min(total, 1))], multiple, None)
    width = width_of(total, multiple)
    if not total:
        bounds = boundaries(lengths)
        return batch | bounds | {name: bounds[name].reshape(0, width) for name in ("position_ids", "seq_idx")}
    for name in next_tokens:
        batch[name][0, np.cumsum(lengths) - lengths] = IGNORED
    return batch | boundaries(np.append(lengths, width - total) if width > total else lengths)


def boundaries(lengths: NDArray[np.int64]) -> dict[str, Any]:
    """Where each sequence of a flat row lies, in the three ways that layers ask for.

    Attention masks are made from `position_ids`, flash and linear attention read the cumulative lengths, and
    convolutions read `seq_idx`.
    """
    ends, longest = np.cumsum(lengths), int(lengths.max(initial=0))
    cumulative = np.append(0, ends).astype(np.int32)
    return {
        "position_ids": (np.arange(cumulative[-1]) - np.repeat(ends - lengths, lengths))[None],
        "seq_idx": np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)[None],
        "cu_seq_lens_q": cumulative,
        "cu_seq_lens_k": cumulative,
        "max_length_q": longest,
        "max_length_k": longest,
    }
