"""Content that spells special tokens: which of them become ids, and how often the others are left as letters."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

Parsed = bool | tuple[str, ...]
"""The special tokens that content may spell: all, none or some."""

_LEAST_SAMPLE_ROWS = 100
_ROWS_PER_SAMPLE = 200
_TOKENS_NAMED = 20


def load_tokenizer(definition: str, parsed: Parsed) -> Tokenizer:
    """The library parses all special tokens or none, so those that are listed become ordinary added tokens."""
    if parsed and parsed is not True:
        structure = json.loads(definition)
        for token in structure["added_tokens"]:
            token["special"] &= token["content"] not in parsed
        definition = json.dumps(structure)
    tokenizer = Tokenizer.from_str(definition)
    tokenizer.encode_special_tokens = parsed is not True
    return tokenizer


def unparsed_tokens(tokenizer: Tokenizer) -> list[str]:
    """The special tokens that would be encoded as letters. Some vocabularies have them as ordinary pieces too."""
    return [
        token.content
        for number, token in tokenizer.get_added_tokens_decoder().items()
        if token.special and number not in tokenizer.encode(token.content, add_special_tokens=False).ids
    ]


@lru_cache(1)
def with_pieces(definition: str, parsed: Parsed) -> Parsed:
    """Those too that become their ids anyway, as T5's sentinels do. Unparsed, each gets a stray space before it."""
    if parsed is True:
        return True
    tokenizer = load_tokenizer(definition, False)
    tokenizer.no_padding()
    specials = {token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special}
    if not (letters := set(unparsed_tokens(tokenizer)).difference(parsed or ())):
        return True
    return tuple(sorted((specials - letters).union(parsed or ()))) or False


def pattern_for(tokens: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, tokens))})"


class SpelledTokens:
    """Counts the rows that spell any of some tokens. Rows come shuffled, so the first few stand for the rest."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self._tokens = tokens
        self.rows = 0
        self.found: list[str] = []

    def count_in(self, texts: pa.Table) -> None:
        sample = texts[: max(_LEAST_SAMPLE_ROWS, len(texts) // _ROWS_PER_SAMPLE)]
        if not (self._tokens and len(sample)):
            return
        pattern = pattern_for(self._tokens)
        matches = [pc.match_substring_regex(column, pattern).fill_null(False).to_numpy() for column in sample.columns]
        if (spelling := np.logical_or.reduce(matches)).any():
            self.rows += round(spelling.mean() * len(texts))
            found = {
                token
                for column in sample.filter(spelling).columns
                for text in column.drop_null().to_pylist()
                for token in re.findall(pattern, text)
            }
            self.found = sorted(found.union(self.found))[:_TOKENS_NAMED]
