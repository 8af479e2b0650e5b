"""Tables for BERT and its relatives."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer

from shardline.tokenization.kernels import layout
from shardline.tokenization.kernels.families import WordPiece
from shardline.tokenization.kernels.layout import Tables
from shardline.tokenization.tables import added_tokens, common
from shardline.tokenization.tables.common import NoKernel

# These treat each character by itself, but for the order of combining marks.
_NORMALIZERS = {"BertNormalizer", "Lowercase", "NFD", "StripAccents"}


def build(tokenizer: Tokenizer, structure: dict[str, Any]) -> Tables:
    model = structure["model"]
    if unknown := {step["type"] for step in common.steps_of(structure["normalizer"])} - _NORMALIZERS:
        raise NoKernel(f"it has the normalizer {min(unknown)}")
    if [step["type"] for step in common.steps_of(structure["pre_tokenizer"])] != ["BertPreTokenizer"]:
        raise NoKernel("its pre-tokenizer is not BertPreTokenizer")
    if model["unk_token"] not in model["vocab"]:
        raise NoKernel("its unknown token is not in its vocabulary")
    links = common.Links()
    added = added_tokens.add_to_trie(links, tokenizer, structure, text_is_kept=False)  # may refuse, so before the work

    points, offsets = common.normalized(tokenizer.normalizer)
    is_space, stands_alone = common.word_edges(tokenizer.pre_tokenizer, "a")
    spellings, spelling_at = common.with_breaks(points, offsets, is_space, stands_alone)
    hazards = np.zeros(common.CODE_POINTS, np.uint8)
    if tokenizer.normalizer and tokenizer.normalizer.normalize_str("\u00c9") not in ("\u00c9", "\u00e9"):
        # It decomposes, so a mark that it does not strip may change places.
        hazards[common.any_in_each(common.reordering_marks()[points], offsets)] = layout.UNSAFE

    prefix = model["continuing_subword_prefix"]
    for token, number in model["vocab"].items():
        links.add_token(layout.WORD_ROOT, map(ord, token), number)
        if token.startswith(prefix):
            links.add_token(layout.CONTINUATION_ROOT, map(ord, token.removeprefix(prefix)), number)
    return common.tables_of(
        WordPiece,
        common.classes_of(spellings, spelling_at),
        hazards,
        links,
        added,
        spellings=spellings,
        spelling_at=spelling_at,
        unknown=model["vocab"][model["unk_token"]],
        longest_word=model["max_input_chars_per_word"],
    )
