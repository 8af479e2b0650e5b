"""Tables for SentencePiece's Unigram models, such as XLM-R and T5."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer, pre_tokenizers

from shardline.jit import Array
from shardline.tokenization.kernels import layout
from shardline.tokenization.kernels.families import Unigram
from shardline.tokenization.kernels.layout import WORD_MARK, Tables
from shardline.tokenization.tables import added_tokens, common
from shardline.tokenization.tables.common import NoKernel

_PRE_TOKENIZER = [
    {"type": "WhitespaceSplit"},
    {"type": "Metaspace", "replacement": chr(WORD_MARK), "prepend_scheme": "always", "split": True},
]
_UNKNOWN_PENALTY = 10.0


def build(tokenizer: Tokenizer, structure: dict[str, Any]) -> Tables:
    model = structure["model"]
    if model["byte_fallback"] or model["unk_id"] is None:
        raise NoKernel("it has no unknown token, or falls back to bytes")
    if common.steps_of(structure["pre_tokenizer"]) != _PRE_TOKENIZER:
        raise NoKernel("its pre-tokenizer is not WhitespaceSplit and Metaspace")
    if [step["type"] for step in common.steps_of(structure["normalizer"])] not in ([], ["Precompiled"]):
        raise NoKernel("its normalizer is not SentencePiece's own")
    links = common.Links()
    added = added_tokens.add_to_trie(links, tokenizer, structure, text_is_kept=False)  # may refuse, so before the work

    points, offsets = common.normalized(tokenizer.normalizer)
    is_space, stands_alone = common.word_edges(pre_tokenizers.WhitespaceSplit(), "a")
    spellings, spelling_at = common.with_breaks(points, offsets, is_space, stands_alone)
    hazards = _joining(tokenizer.normalizer) if tokenizer.normalizer else np.zeros(common.CODE_POINTS, np.uint8)
    hazards[common.any_in_each(points == WORD_MARK, offsets)] = layout.UNSAFE

    for number, (piece, _) in enumerate(model["vocab"]):
        links.add_token(layout.WORD_ROOT, map(ord, piece), number)
    scores = [score for _, score in model["vocab"]]
    return common.tables_of(
        Unigram,
        common.classes_of(spellings, spelling_at),
        hazards,
        links,
        added,
        spellings=spellings,
        spelling_at=spelling_at,
        scores=np.array([*scores, min(scores) - _UNKNOWN_PENALTY]),
        unknown=model["unk_id"],
    )


def _joining(normalizer: Any) -> Array:
    """Hazards: the characters that form a grapheme with the one before.

    The normalizer replaces a short grapheme whole if it has a rule for its start, so one that joins it vanishes.
    """
    normalize, base = normalizer.normalize_str, "\u00aa"
    if normalize(base) == base or normalize("a\r\nb").split() != ["a", "b"]:
        raise NoKernel("its normalizer is not NFKC with line ends as spaces")
    plain, hazards = normalize(base), np.zeros(common.CODE_POINTS, np.uint8)
    hazards[common.composing_marks()] = layout.JOINS
    for point, character in enumerate(common.every_character()[:0x10000]):  # longer ones make no short grapheme with it
        alone = normalize(character)
        if normalize(character + base) != alone + plain:
            hazards[point] = layout.UNSAFE
        elif normalize(base + character) != plain + alone:
            hazards[point] = layout.JOINS
    return hazards
