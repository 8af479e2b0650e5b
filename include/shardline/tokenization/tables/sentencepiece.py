"""Tables for SentencePiece's BPE with byte fallback: Llama 2, Mistral, Gemma and their relatives."""

import string
from itertools import product
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from shardline.tokenization.kernels import layout
from shardline.tokenization.kernels.families import SentencePieceBpe
from shardline.tokenization.kernels.layout import Tables
from shardline.tokenization.tables import added_tokens, common, merging
from shardline.tokenization.tables.common import NoKernel

_MARK = chr(layout.WORD_MARK)
_PREPEND = {"type": "Prepend", "prepend": _MARK}
_REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": _MARK}
_MARKINGS = {"never": layout.MARK_NEVER, "first": layout.MARK_FIRST, "always": layout.MARK_EACH}
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def build(tokenizer: Tokenizer, structure: dict[str, Any]) -> Tables:
    model = structure["model"]
    vocabulary, merges = model["vocab"], merging.merges_of(model)
    marking, is_split = _marking(common.steps_of(structure["normalizer"]), common.steps_of(structure["pre_tokenizer"]))
    if model["ignore_merges"] or _MARK not in vocabulary:
        raise NoKernel("its BPE skips the merges for whole words, or has no token for a space")
    if not set(_BYTES).isdisjoint(token for merge in merges for token in merge):
        raise NoKernel("its BPE merges the bytes that it falls back to")
    for token in structure["added_tokens"]:
        if token["normalized"] and tokenizer.normalizer and _MARK in token["content"]:  # it would match a space too
            raise NoKernel(f"its added token {token['content']!r} is matched after normalizing")
    if is_split:  # to split before each mark is to do without the merges that would cross there
        merges = [(left, right) for left, right in merges if right[0] != _MARK]

    links = common.Links()
    added = added_tokens.add_to_trie(links, tokenizer, structure, text_is_kept=True)
    character_ids = np.full(common.CODE_POINTS, -1, np.int32)
    for token, number in vocabulary.items():
        if len(token) == 1:
            character_ids[ord(token)] = number
    character_ids[ord(" ")] = vocabulary[_MARK]

    seams = {(left[-1], right[0]) for left, right in merges}
    seams |= {(" ", second) for first, second in seams if first == _MARK}
    seams |= {(first, " ") for first, second in seams if second == _MARK}
    classes = np.full(common.CODE_POINTS, layout.LETTER, layout.CLASS)
    if marking == layout.MARK_ALWAYS:  # a piece that starts after an added token would not know of its mark
        classes[[ord(token["content"][-1]) for token in structure["added_tokens"]]] = layout.ALONE
    # Whatever a space may be merged to counts as one, as `>` does in Gemma. No run or piece ends there.
    classes[[ord(" "), *(ord(first) for first, second in seams if second == " ")]] = layout.SPACE
    fields = classes, np.zeros(1, np.uint8), *links.table(), *added, _run_ends(seams)
    return SentencePieceBpe(
        *fields,
        **merging.merge_fields(vocabulary, merges, _BYTES),
        seams=merging.seam_filter([(ord(first), ord(second)) for first, second in seams]),
        character_ids=character_ids,
        marking=marking,
    )


def _run_ends(seams: set[tuple[str, str]]) -> int:
    ends_words = seams.isdisjoint(product(string.ascii_letters + string.digits, layout.WORD_ENDERS))
    ends_lines = all(second == "\n" for first, second in seams if first == "\n")
    return layout.AFTER_WORDS * ends_words | layout.AFTER_LINES * ends_lines


def _marking(normalizing: list[dict[str, Any]], splitting: list[dict[str, Any]]) -> tuple[int, bool]:
    """`Tables.marking`, and whether the text is split before each mark."""
    if normalizing not in ([], [_REPLACE], [_PREPEND, _REPLACE]):
        raise NoKernel("its normalizer does more than mark spaces")
    match splitting:
        case [{"type": "Metaspace", "replacement": mark, "prepend_scheme": scheme, "split": is_split}] if mark == _MARK:
            marking = _MARKINGS[scheme]
        case [] | [{"type": "Split", "pattern": {"String": " "}, "invert": False}] if normalizing:  # no space is left
            marking, is_split = layout.MARK_NEVER, False
        case _:
            raise NoKernel("its pre-tokenizer is not that of Llama 2, Mistral or Gemma")
    return layout.MARK_ALWAYS if _PREPEND in normalizing else marking, is_split
