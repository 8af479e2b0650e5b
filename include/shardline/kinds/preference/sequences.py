"""Ids of prompts with their answers, and where the answers start."""

import numpy as np
import pyarrow as pa

from shardline.errors import SpecError
from shardline.jit import Array, at, kernel
from shardline.kinds.base import EncodeContext
from shardline.tokenization.edges import prefixed
from shardline.tokenization.reference import frame_of


class TextFrame:
    """The special tokens around a plain text. One encoder serves chats too, so it adds none itself."""

    def __init__(self, context: EncodeContext) -> None:
        tokenizer, self._facts = context.encoder.reference.tokenizer, context.tokenizer
        self._opening, closing = frame_of(tokenizer)
        self.start = self._facts.special_tokens.get("bos_token", [""])[0]
        self._end = tokenizer.id_to_token(closing[-1]) if closing else None

    @property
    def end(self) -> str:
        if end := self._end or self._facts.special_tokens.get("eos_token", [""])[0]:
            return end
        raise SpecError(f"{self._facts.name} has no end token, which this task needs. Save it with an eos_token.")

    def opened(self, ids: pa.ListArray, rows: Array) -> pa.ListArray:
        """With the tokenizer's own first tokens in the marked rows. Spelling them would change the next word's ids."""
        for token in reversed(self._opening) if rows.any() else ():
            ids = prefixed(pa.chunked_array([ids]), rows, token)
        return ids


@kernel
def _count_shared(one: Array, starts: Array, other: Array, other_starts: Array, counts: Array) -> None:
    for row in range(len(counts)):
        most = min(starts[row + 1] - starts[row], other_starts[row + 1] - other_starts[row])
        count = 0
        while count < most and at(one, starts[row] + count) == at(other, other_starts[row] + count):
            count += 1
        counts[row] = count


def shared_lengths(one: pa.ListArray, other: pa.ListArray) -> Array:
    """How many ids each row of two columns begins with alike."""
    counts = np.empty(len(one), np.int32)
    _count_shared(
        one.values.to_numpy(), one.offsets.to_numpy(), other.values.to_numpy(), other.offsets.to_numpy(), counts
    )
    return counts
