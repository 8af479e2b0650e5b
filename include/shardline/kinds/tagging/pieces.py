"""Lists of words to ids, as `is_split_into_words` gives them, with a label on each word's first piece.

The library encodes each word of such a list by itself. So each distinct word is encoded once, as a row of its own.
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, pre_tokenizers

from shardline.cleaning.joining import joined
from shardline.formats.lists import bounds_of
from shardline.jit import Array, at, kernel, put, scratch
from shardline.kinds.tagging.distinct import dictionary_encoded
from shardline.spec.shard_schema import IGNORED
from shardline.tokenization.encoder import REFERENCE, Encoder, KernelMismatch, with_rows
from shardline.tokenization.reference import Reference, frame_of
from shardline.tokenization.special_tokens import pattern_for

_ROWS_PER_SAMPLE = 1000
_LEAST_SAMPLE_ROWS = 16


class _Vocabulary(NamedTuple):
    """The ids of distinct words end to end, with their bounds, and the special tokens around a sentence."""

    ids: Array
    bounds: Array
    before: Array
    after: Array


@kernel
def _count_pieces(known: _Vocabulary, words: Array) -> int:
    count = 0
    for word in words:
        count += at(known.bounds, word + 1) - at(known.bounds, word)
    return count


@kernel
def _assemble(
    known: _Vocabulary, words: Array, tags: Array, bounds: Array, ids: Array, labels: Array, ends: Array
) -> None:
    ends[0] = size = 0
    for row in range(len(bounds) - 1):
        for token in known.before:
            ids[size], labels[size] = token, IGNORED
            size += 1
        for place in range(bounds[row], bounds[row + 1]):
            word, label = at(words, place), at(tags, place)
            for piece in range(at(known.bounds, word), at(known.bounds, word + 1)):
                put(ids, size, at(known.ids, piece))
                put(labels, size, label)
                size, label = size + 1, IGNORED
        for token in known.after:
            ids[size], labels[size] = token, IGNORED
            size += 1
        ends[row + 1] = size


def tagged_pieces(words: pa.LargeListArray, tags: Array, encoder: Encoder) -> pa.Table:
    """`input_ids` and `labels` for each sentence. `tags` has the id of each word's tag."""
    tokenizer = _for_words(encoder.reference)
    distinct, bounds = dictionary_encoded(words.flatten()), bounds_of(words)
    pieces, codes = _encoded(distinct.dictionary, encoder, tokenizer), distinct.indices.to_numpy()
    known = _Vocabulary(pieces.flatten().to_numpy(), bounds_of(pieces), *_frame_of(tokenizer))
    size = _count_pieces(known, codes) + len(words) * (len(known.before) + len(known.after))
    ids, labels, ends = scratch(size, np.int32), scratch(size, np.int32), np.empty(len(bounds), np.int64)
    _assemble(known, codes, tags, bounds, ids, labels, ends)
    offsets = pa.array(ends, pa.int32())
    table = pa.table([pa.ListArray.from_arrays(offsets, each) for each in (ids, labels)], ["input_ids", "labels"])
    if set(+encoder.rows_by_engine) - {REFERENCE}:
        _check_sample(table, words, pa.LargeListArray.from_arrays(bounds, tags), tokenizer)
    return table


@lru_cache(1)
def _for_words(reference: Reference) -> Tokenizer:
    """A byte-level tokenizer must be told to put a space before each word, as `add_prefix_space` does."""
    tokenizer = reference.tokenizer
    if not tokenizer.pre_tokenizer or b'"ByteLevel"' not in tokenizer.pre_tokenizer.__getstate__():
        return tokenizer
    spacing = Tokenizer.from_str(tokenizer.to_str())
    spacing.encode_special_tokens = tokenizer.encode_special_tokens
    space = pre_tokenizers.Metaspace(" ", "always", split=False)
    spacing.pre_tokenizer = pre_tokenizers.Sequence([space, spacing.pre_tokenizer])
    return spacing


def _frame_of(tokenizer: Tokenizer) -> list[Array]:
    return [np.array(ids, np.int32) for ids in frame_of(tokenizer)]


def _encoded(words: pa.Array, encoder: Encoder, tokenizer: Tokenizer) -> pa.ListArray:
    if tokenizer is encoder.reference.tokenizer:
        return encoder.encode_unchecked(pa.table({"word": words}))["input_ids"].combine_chunks()
    spaced = pc.if_else(pc.match_substring_regex(words, "^[^ ]"), joined(" ", words), words)
    table = encoder.encode_unchecked(pa.table({"word": spaced}))
    # The space goes before the text on each side of an added token, and not before the token.
    tokens = tokenizer.get_added_tokens_decoder().values()
    added = [each.content for each in tokens if not (each.special and tokenizer.encode_special_tokens)]
    if added and len(rows := np.flatnonzero(pc.match_substring_regex(spaced, pattern_for(added)))):
        encodings = tokenizer.encode_batch_fast(words.take(rows).to_pylist(), add_special_tokens=False)
        table = with_rows(table, rows, pa.table([[each.ids for each in encodings]], table.schema))
    return table["input_ids"].combine_chunks()


def _check_sample(table: pa.Table, words: pa.Array, tags: pa.Array, tokenizer: Tokenizer) -> None:
    count = min(len(table), max(_LEAST_SAMPLE_ROWS, len(table) // _ROWS_PER_SAMPLE))
    rows = np.random.default_rng(len(table)).choice(len(table), count, replace=False)
    encodings = tokenizer.encode_batch(words.take(rows).to_pylist(), is_pretokenized=True)
    for made, encoding, own in zip(table.take(rows).to_pylist(), encodings, tags.take(rows).to_pylist(), strict=True):
        owners = encoding.word_ids
        labels = [IGNORED if word in (None, last) else own[word] for last, word in pairwise([None, *owners])]
        if made != {"input_ids": encoding.ids, "labels": labels}:
            raise KernelMismatch
