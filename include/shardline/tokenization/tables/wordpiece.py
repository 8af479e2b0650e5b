"""Tables for BERT and its relatives."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer

from shardline.tokenization.kernels import layout
from shardline.tokenization.kernels.layout import BREAK, Tables
from shardline.tokenization.kernels.wordpiece import WORD_REST, WORD_START
from shardline.tokenization.tables import common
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
    common.require_no_added_tokens(tokenizer, structure)

    points, offsets = common.normalized(tokenizer.normalizer)
    is_space, stands_alone = common.word_edges(tokenizer.pre_tokenizer, "a")
    spellings, spelling_at = common.with_breaks(points, offsets, is_space, stands_alone)

    fenced = np.diff(spelling_at) > 0
    fenced[fenced] = (spellings[spelling_at[:-1][fenced]] == BREAK) & (spellings[spelling_at[1:][fenced] - 1] == BREAK)
    classes = np.full(common.CODE_POINTS, layout.LETTER, np.uint8)
    classes[fenced] = layout.SPACE
    classes[fenced & common.any_in_each(spellings != BREAK, spelling_at)] = layout.ALONE
    if tokenizer.normalizer and tokenizer.normalizer.normalize_str("\u00c9") not in ("\u00c9", "\u00e9"):
        # It decomposes, so a mark that it does not strip may change places.
        classes[common.any_in_each(common.reordering_marks()[points], offsets)] = layout.UNSAFE

    links = common.Links(first_node=2)
    prefix = model["continuing_subword_prefix"]
    for token, number in model["vocab"].items():
        links.add_token(WORD_START, map(ord, token), number)
        if token.startswith(prefix):
            links.add_token(WORD_REST, map(ord, token.removeprefix(prefix)), number)
    return Tables(
        layout.WORDPIECE,
        classes,
        spellings,
        spelling_at,
        *links.table(),
        unknown=model["vocab"][model["unk_token"]],
        longest_word=model["max_input_chars_per_word"],
    )
