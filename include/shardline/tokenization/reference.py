"""The `tokenizers` library, Arrow in and Arrow out. What it gives is right by definition."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, processors

from shardline.jit import Array
from shardline.tokenization.long_texts import leading_ids
from shardline.tokenization.special_tokens import Parsed, load_tokenizer, unparsed_tokens, with_pieces

Frame = tuple[list[int], list[int]]
"""The special tokens before a text, and those after it."""
_BYTES_AT_ONCE = 1 << 19  # an Encoding takes about a hundred bytes a token


class Framing(NamedTuple):
    """What is done around the tokenizer's model."""

    texts: int = 1
    """2 for a pair."""
    max_length: int | None = None
    add_special_tokens: bool = True
    parse_special_tokens: Parsed = False
    token_types: bool = False
    truncation_side: str = "right"
    end_token: int | None = None
    """Closes each text, unless the tokenizer puts a token there itself."""
    start_token: int | None = None
    """Opens a text that starts by spelling it."""
    separator: int | None = None
    """Stands between the texts of a pair, unless the tokenizer puts a token there itself."""
    parse_pieces: bool = False
    """Also parse the special tokens that are pieces of the vocabulary, and so would never be letters."""


class Reference:
    def __init__(self, definition: str, framing: Framing) -> None:
        self.framing = framing
        self.parsed = framing.parse_special_tokens
        if framing.parse_pieces:
            self.parsed = with_pieces(definition, self.parsed)
        self.tokenizer = load_tokenizer(definition, self.parsed)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.unparsed = unparsed_tokens(self.tokenizer)
        """The special tokens that stay letters where content spells them."""
        before, after = frame_of(self.tokenizer) if framing.add_special_tokens else ([], [])
        if framing.end_token is not None and not after:
            after = [framing.end_token]
            pieces = _template_pieces(self.tokenizer, before=before, end=after)
            self.tokenizer.post_processor = processors.TemplateProcessing("before $A end", special_tokens=pieces)
        self.frame_ids: Frame = before, after
        self.frame = len(before), len(after)
        """How many special tokens come before a single text, and after it."""
        if framing.separator is not None:
            _separate_pairs(self.tokenizer, framing.separator)
        if framing.max_length:
            self.tokenizer.enable_truncation(framing.max_length, direction=framing.truncation_side)

    @cached_property
    def _untruncated(self) -> Tokenizer:
        if not self.framing.max_length:
            return self.tokenizer
        copy = Tokenizer.from_str(self.tokenizer.to_str())
        copy.encode_special_tokens = self.tokenizer.encode_special_tokens
        copy.no_truncation()
        return copy

    def leading_ids(self, text: str, limit: int) -> Array:
        """Up to `limit` ids of a text of any length, with no special tokens around them."""
        return leading_ids(self._untruncated, text, limit)

    def encode(self, texts: pa.Table) -> pa.Table:
        """`input_ids`, and `token_type_ids` if the framing asks, for a table of one or two text columns."""
        return pa.concat_tables([self._encode_batch(batch) for batch in batches_of(texts, _BYTES_AT_ONCE)])

    def _encode_batch(self, texts: pa.Table) -> pa.Table:
        columns = [column.to_pylist() for column in texts.columns]
        inputs = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        # The fast call loses type ids unless the tokenizer has a template for them.
        encode = self.tokenizer.encode_batch if self.framing.token_types else self.tokenizer.encode_batch_fast
        encodings = encode(inputs, add_special_tokens=self.framing.add_special_tokens)
        offsets = np.cumsum([0, *map(len, encodings)])
        ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int32, offsets[-1])
        types = chain.from_iterable(each.type_ids for each in encodings)
        return rows_of(offsets, ids, np.fromiter(types, np.int8) if self.framing.token_types else None)


def frame_of(tokenizer: Tokenizer) -> Frame:
    """The special tokens that a tokenizer puts before a single text, and after it."""
    probe = tokenizer.encode("a")
    before, after = ([*mask, 0].index(0) for mask in (probe.special_tokens_mask, probe.special_tokens_mask[::-1]))
    return probe.ids[:before], probe.ids[len(probe.ids) - after :]


def _template_pieces(tokenizer: Tokenizer, **pieces: list[int]) -> list[dict[str, object]]:
    return [{"id": name, "ids": ids, "tokens": list(map(tokenizer.id_to_token, ids))} for name, ids in pieces.items()]


def _separate_pairs(tokenizer: Tokenizer, separator: int) -> None:
    """In the template, where truncation leaves room for it and the kernels find it."""
    probe = tokenizer.encode("a", "b")
    places = [place for place, is_special in enumerate(probe.special_tokens_mask) if not is_special]
    start, stop = places[0], places[-1] + 1
    if stop - start > len(places):
        return
    pieces = _template_pieces(tokenizer, before=probe.ids[:start], between=[separator], after=probe.ids[stop:])
    first, second = probe.type_ids[start], probe.type_ids[stop - 1]
    tokenizer.post_processor = processors.TemplateProcessing(
        "before $A after",
        f"before:{first} $A:{first} between:{first} $B:{second} after:{second}",
        pieces,
    )


def rows_of(offsets: Array, ids: Array, types: Array | None) -> pa.Table:
    columns = {"input_ids": ids} if types is None else {"input_ids": ids, "token_type_ids": types}
    bounds = pa.array(offsets, pa.int32())
    return pa.table({name: pa.ListArray.from_arrays(bounds, values) for name, values in columns.items()})


def row_bytes(texts: pa.Table) -> Array:
    return np.add.reduce([pc.binary_length(column).to_numpy().astype(np.int64) for column in texts.columns])


def batches_of(texts: pa.Table, size: int) -> Sequence[pa.Table]:
    """Consecutive rows in batches of about `size` bytes. There is at least one batch."""
    filled = np.cumsum(row_bytes(texts) + 16) // size  # even an empty row takes room
    cuts = [0, *(np.flatnonzero(np.diff(filled)) + 1).tolist(), len(texts)]
    return [texts.slice(start, stop - start) for start, stop in pairwise(cuts)]
