"""A text that brings its own start or end token gets it once, as an id."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.jit import Array
from shardline.spec.shard_schema import IGNORED
from shardline.tokenization.reference import Reference
from shardline.tokenization.special_tokens import pattern_for


class Stripped(NamedTuple):
    texts: pa.Array
    started: Array
    """Which of them had the start token."""


class Edges(NamedTuple):
    """The tokens to take off a text, since its row gets them anyway."""

    starts: Sequence[str]
    ends: Sequence[str]
    restored: int | None = None
    """The start token, if it is neither added nor parsed, and so must be put back."""

    @classmethod
    def of(cls, reference: Reference) -> Self:
        tokenizer, framing = reference.tokenizer, reference.framing
        starts, ends = (list(map(tokenizer.id_to_token, part)) for part in reference.frame_ids)
        if framing.end_token is None:  # a classifier's text stays as it is, unless parsing would double a token
            parsed = [*starts, *ends] if framing.parse_special_tokens is True else framing.parse_special_tokens or ()
            return cls([each for each in starts if each in parsed], [each for each in ends if each in parsed])
        if not starts and framing.start_token is not None:
            start = tokenizer.id_to_token(framing.start_token)
            if start in reference.unparsed:
                return cls([start], ends, framing.start_token)
        return cls(starts, ends)

    def strip(self, texts: pa.Array, starting: Array | bool = True, ending: Array | bool = True) -> Stripped:
        """`starting` and `ending` say which texts may lose a token on that side."""
        texts, _ = _without(texts, self.ends, ending, at_start=False)
        return Stripped(*_without(texts, self.starts, starting, at_start=True))

    def restore(self, encoded: pa.Table, started: Array) -> pa.Table:
        """Put the start token back in the rows that lost it. It is not trained on."""
        if self.restored is None or not started.any():
            return encoded
        firsts = {"input_ids": self.restored, "labels": IGNORED}
        return pa.table({name: prefixed(encoded[name], started, firsts[name]) for name in encoded.column_names})


def _without(texts: pa.Array, tokens: Sequence[str], allowed: Array | bool, at_start: bool) -> tuple[pa.Array, Array]:
    found = np.zeros(len(texts), bool)
    for token in tokens:
        found |= np.asarray((pc.starts_with if at_start else pc.ends_with)(texts, token).fill_null(False))
    found &= allowed
    if not found.any():
        return texts, found
    run = rf"{pattern_for(tokens)}(?:\s*{pattern_for(tokens)})*"
    shorter = pc.replace_substring_regex(texts, f"^{run}" if at_start else f"{run}$", "")
    return pc.if_else(found, shorter, texts), found


def prefixed(column: pa.ChunkedArray, rows: Array, first: int) -> pa.ListArray:
    lists = column.combine_chunks()
    lengths = pc.list_value_length(lists).to_numpy()
    values = np.insert(lists.flatten().to_numpy(), (np.cumsum(lengths) - lengths)[rows], first)
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths + rows)).astype(np.int32), values)
