"""Tables for byte-level BPE: GPT-2, RoBERTa, Llama 3, Qwen and their relatives."""

from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from shardline.jit import Array
from shardline.tokenization.kernels import layout
from shardline.tokenization.kernels.bpe import APART, MERGES
from shardline.tokenization.kernels.layout import Tables, pair
from shardline.tokenization.tables import added_tokens, common
from shardline.tokenization.tables.common import NoKernel

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN = LLAMA3.replace("{1,3}", "")


def build(tokenizer: Tokenizer, structure: dict[str, Any]) -> Tables:
    model = structure["model"]
    if any(model.get(key) for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix")):
        raise NoKernel("its BPE has dropout or marks the parts of words")
    family, most_digits = _pattern(common.steps_of(structure["pre_tokenizer"]))
    normalizing = [step["type"] for step in common.steps_of(structure["normalizer"])]
    if normalizing not in ([], ["NFC"]):
        raise NoKernel(f"it has the normalizer {' and '.join(normalizing)}")

    classes = np.full(common.CODE_POINTS, layout.ALONE, np.uint8)
    for kind, pattern in {layout.LETTER: r"\p{L}", layout.NUMBER: r"\p{N}", layout.SPACE: r"\s"}.items():
        classes[_matches(pattern)] = kind
    hazards = np.zeros(common.CODE_POINTS, np.uint8)
    if normalizing:
        points, offsets = common.normalized(tokenizer.normalizer)
        hazards[common.reordering_marks()] = layout.REORDERS
        hazards[common.composing_marks()] = layout.UNSAFE
        changed = points[offsets[:-1]] != common.points_of("".join(common.every_character()))
        hazards[changed | (np.diff(offsets) != 1)] = layout.UNSAFE
    if family == layout.BPE_LLAMA3:  # such as the long s, which ends a contraction when case is ignored
        hazards[128:][_matches("(?i:[stremvld])")[128:]] = layout.UNSAFE
    elif most_digits == 1:
        is_digit = common.word_edges(pre_tokenizers.Digits(individual_digits=True), "a")[1]
        hazards[is_digit != (classes == layout.NUMBER)] = layout.UNSAFE

    vocabulary, links, alphabet = model["vocab"], common.Links(), _byte_alphabet()
    ids = [vocabulary.get(character, -1) for character in alphabet]
    for rank, (left, right) in enumerate(model["merges"]):
        links.entries[pair(MERGES + vocabulary[left], vocabulary[right])] = rank
        ids.append(vocabulary[left + right])
    byte_of = {character: byte for byte, character in enumerate(alphabet)}
    for token, number in vocabulary.items() if model.get("ignore_merges") else ():
        if byte_of.keys() >= set(token):
            links.add_token(layout.WORD_ROOT, map(byte_of.__getitem__, token), number)
    added = added_tokens.add_to_trie(links, tokenizer, structure, text_is_kept=True)
    own = {"spellings": np.array(ids, np.int32), "byte_pairs": _byte_pairs(model["merges"], byte_of)}
    return common.tables_of(family, classes, hazards, links, added, most_digits=most_digits, **own)


def _byte_pairs(merges: list[list[str]], byte_of: dict[str, int]) -> Array:
    pairs = np.full((256, 256), APART, np.int32)
    for rank, (left, right) in enumerate(merges):
        if left[-1:] in byte_of and right[:1] in byte_of:
            seam = byte_of[left[-1]], byte_of[right[0]]
            pairs[seam] = rank if len(left + right) == 2 else max(pairs[seam], layout.NO_LINK)
    return pairs.ravel()


def _pattern(steps: list[dict[str, Any]]) -> tuple[int, int]:
    """The family, and the most digits in a word (0 for any number)."""
    match steps:
        case [*before, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            if before in ([], [{"type": "Digits", "individual_digits": True}]):
                return layout.BPE_GPT2, len(before)
        case [
            {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ] if pattern in (LLAMA3, QWEN):
            return layout.BPE_LLAMA3, 3 if pattern == LLAMA3 else 1
    raise NoKernel("its pre-tokenizer is not that of GPT-2, Llama 3 or Qwen")


def _matches(pattern: str) -> Array:
    """By code point: whether the reference's own engine matches it."""
    marked = normalizers.Replace(Regex(pattern), "\0").normalize_str("".join(common.every_character()))
    return np.append(False, common.points_of(marked)[1:] == 0)


def _byte_alphabet() -> list[str]:
    """The character that stands for each byte in the vocabulary."""
    characters = "".join(map(chr, [*range(0x801), *range(0x1000, 0x110000, 0x1000)]))  # with every byte of UTF-8
    ((written, _),) = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(characters)
    known = dict(zip(characters.encode(), written, strict=True))
    return [known.get(byte, f"unused byte {byte}") for byte in range(256)]
