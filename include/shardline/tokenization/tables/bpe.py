"""Tables for byte-level BPE: GPT-2, RoBERTa, Llama 3, Qwen, gpt-oss, Tekken, DeepSeek and their relatives."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from shardline.jit import Array
from shardline.tokenization.kernels import families, layout
from shardline.tokenization.kernels.byte_level import APART, SEE_SEAMS
from shardline.tokenization.kernels.layout import Tables
from shardline.tokenization.tables import added_tokens, common, merging
from shardline.tokenization.tables.common import NoKernel

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN = LLAMA3.replace("{1,3}", "")
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
O200K = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+{_CONTRACTION}|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*{_CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN = O200K.replace(_CONTRACTION, "").replace("{1,3}", "")
_CJK = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]"
DEEPSEEK = (
    r"\p{N}{1,3}",
    _CJK + "+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
)


class _Pattern(NamedTuple):
    family: type[Tables]
    most_digits: int
    """0 for any number."""
    has_contractions: bool = True


_PATTERNS: dict[tuple[str, ...], _Pattern] = {
    (LLAMA3,): _Pattern(families.Llama3, 3),
    (QWEN,): _Pattern(families.Llama3, 1),
    (O200K,): _Pattern(families.O200k, 3),
    (TEKKEN,): _Pattern(families.O200k, 1, has_contractions=False),
    DEEPSEEK: _Pattern(families.DeepSeek, 3, has_contractions=False),
}


def build(tokenizer: Tokenizer, structure: dict[str, Any]) -> Tables:
    model = structure["model"]
    vocabulary, merges = model["vocab"], merging.merges_of(model)
    family, most_digits, has_contractions = _pattern(common.steps_of(structure["pre_tokenizer"]))
    normalizing = [step["type"] for step in common.steps_of(structure["normalizer"])]
    if normalizing not in ([], ["NFC"]):
        raise NoKernel(f"it has the normalizer {' and '.join(normalizing)}")

    classes = _classes(family)
    hazards = np.zeros(common.CODE_POINTS, np.uint8)
    if normalizing:
        points, offsets = common.normalized(tokenizer.normalizer)
        hazards[common.reordering_marks()] = layout.REORDERS
        hazards[common.composing_marks()] = layout.UNSAFE
        changed = points[offsets[:-1]] != common.points_of("".join(common.every_character()))
        hazards[changed | (np.diff(offsets) != 1)] = layout.UNSAFE
    if family is not families.Gpt2 and has_contractions:  # such as the long s, which ends one when case is ignored
        hazards[128:][_matches("(?i:[stremvld])")[128:]] = layout.UNSAFE
    elif family is families.Gpt2 and most_digits == 1:
        is_digit = common.word_edges(pre_tokenizers.Digits(individual_digits=True), "a")[1]
        hazards[is_digit != (classes == layout.NUMBER)] = layout.UNSAFE

    links, alphabet = common.Links(), _byte_alphabet()
    byte_of = {character: byte for byte, character in enumerate(alphabet)}
    if model.get("ignore_merges"):
        words = {token: number for token, number in vocabulary.items() if byte_of.keys() >= set(token)}
        for token, number in _unreachable(tokenizer, words):
            links.add_token(layout.WORD_ROOT, map(byte_of.__getitem__, token), number)
    added = added_tokens.add_to_trie(links, tokenizer, structure, text_is_kept=True)
    byte_pairs, seams = _seams(merges, byte_of)
    return common.tables_of(
        family,
        classes,
        hazards,
        links,
        added,
        **merging.merge_fields(vocabulary, merges, alphabet),
        byte_pairs=byte_pairs,
        seams=seams,
        most_digits=most_digits,
        has_contractions=has_contractions,
    )


def _unreachable(tokenizer: Tokenizer, vocabulary: dict[str, int]) -> list[tuple[str, int]]:
    """The tokens that merging their own bytes does not give. Only for these does it matter that merges are skipped."""
    model = tokenizer.model
    model.ignore_merges = False
    return [
        (token, number)
        for token, number in vocabulary.items()
        if [each.id for each in model.tokenize(token)] != [number]
    ]


def _classes(family: type[Tables]) -> Array:
    rest, patterns = layout.ALONE, {layout.LETTER: r"\p{L}", layout.NUMBER: r"\p{N}", layout.SPACE: r"\s"}
    if family is families.O200k:
        patterns |= {layout.UPPER: r"[\p{Lu}\p{Lt}]", layout.LOWER: r"\p{Ll}", layout.COMBINING: r"\p{M}"}
    elif family is families.DeepSeek:
        rest = layout.UNMATCHED
        patterns |= {layout.LETTER: r"[\p{L}\p{M}]", layout.ALONE: r"[\p{P}\p{S}]"}
    classes = np.full(common.CODE_POINTS, rest, layout.CLASS)
    for kind, pattern in patterns.items():
        classes[_matches(pattern)] = kind
    if family is families.DeepSeek:
        classes[_matches(_CJK)] <<= layout.CJK_SHIFT
    return classes


def _seams(merges: merging.Merges, byte_of: dict[str, int]) -> tuple[Array, Array]:
    """`Tables.byte_pairs` and `Tables.seams`."""
    pairs, seams = [APART] * (1 << 16), []
    for rank, (left, right) in enumerate(merges):
        if left[-1] not in byte_of or right[0] not in byte_of:
            continue
        last, first, shorter = byte_of[left[-1]], byte_of[right[0]], min(len(left), len(right), 3)
        seam = last << 8 | first
        if len(left + right) == 2:
            pairs[seam] = rank
        elif shorter == 1 or last < 0x80 or first < 0xC0:
            pairs[seam] = max(pairs[seam], layout.NO_LINK)
        else:
            pairs[seam] = SEE_SEAMS if pairs[seam] == APART else pairs[seam]
            before, after = (
                bytes(byte_of.get(each, 0) for each in side) for side in (left[-shorter:], right[:shorter])
            )
            seams.append((int.from_bytes(before, "little"), int.from_bytes(after, "little")))
    return np.array(pairs, np.int32), merging.seam_filter(seams)


def _pattern(steps: list[dict[str, Any]]) -> _Pattern:
    match steps:
        case [*before, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            if before in ([], [{"type": "Digits", "individual_digits": True}]):
                return _Pattern(families.Gpt2, len(before))
        case [*before, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}]:
            if pattern := _PATTERNS.get(tuple(_regex_of(step, is_only=len(before) == 1) for step in before)):
                return pattern
    raise NoKernel("its pre-tokenizer is not that of GPT-2, Llama 3, Qwen, o200k, Tekken or DeepSeek")


def _regex_of(step: dict[str, Any], is_only: bool) -> str:
    """What a step splits by, if it keeps all. Each of the single patterns leaves nothing between its matches."""
    way = step.get("behavior"), step.get("invert")
    if step["type"] == "Split" and (way == ("Isolated", False) or (is_only and way == ("Removed", True))):
        return str(step["pattern"].get("Regex")).replace("\r", r"\r").replace("\n", r"\n")
    return ""


@cache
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
