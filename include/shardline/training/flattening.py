"""Packed sequences as one flat row, in the form of `transformers.DataCollatorWithFlattening`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BY_TOKEN = ("position_ids", "seq_idx")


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
