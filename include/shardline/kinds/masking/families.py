"""How each family of tokenizers spells its tokens."""

import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from shardline.jit import Array, text_buffers
from shardline.kinds.masking import tracing
from shardline.kinds.masking.normalizing import Normalizer
from shardline.kinds.masking.tracing import ADDED, OPENS_WORD, UNPLACED, Spellings
from shardline.tokenization.tables.common import CODE_POINTS, points_of, steps_of

_MARK = "▁"
_PREPEND = {"type": "Prepend", "prepend": _MARK}
_MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": _MARK}
_KEEPING_TEXT = {"Metaspace", "Split", "Digits"}
_BY_CHARACTER = {"BertNormalizer", "Lowercase", "NFD", "StripAccents"}


class Family(NamedTuple):
    spellings: Spellings
    normalizer: Normalizer | None = None
    """None if the tokens spell the text as it is."""


def family_of(tokenizer: Tokenizer) -> Family | None:
    """None if only the library's offsets can tell where its tokens lie."""
    if isinstance(tokenizer.decoder, decoders.ByteLevel):
        return _byte_level(tokenizer)
    model, normalizers, splitters = tokenizer.model, _steps(tokenizer.normalizer), _steps(tokenizer.pre_tokenizer)
    normalizing, splitting = ([step["type"] for step in steps] for steps in (normalizers, splitters))
    if _trims(tokenizer) or any(step.get("behavior") == "Removed" for step in splitters):
        return None
    if isinstance(model, models.BPE) and all(step in (_PREPEND, _MARK_SPACES) for step in normalizers):
        return _sentencepiece_bpe(tokenizer, _PREPEND in normalizers) if set(splitting) <= _KEEPING_TEXT else None
    if isinstance(model, models.WordPiece) and set(normalizing) <= _BY_CHARACTER:
        return _wordpiece(tokenizer) if splitting == ["BertPreTokenizer"] else None
    if isinstance(model, models.Unigram) and normalizing in ([], ["Precompiled"]):
        return _unigram(tokenizer) if splitting == ["WhitespaceSplit", "Metaspace"] else None
    return None


def _steps(component: Any) -> list[dict[str, Any]]:
    return steps_of(json.loads(component.__getstate__())) if component else []


def _trims(tokenizer: Tokenizer) -> bool:
    """Whether the post-processor takes spaces off the offsets."""
    return tokenizer.post_processor is not None and b'"trim_offsets":true' in tokenizer.post_processor.__getstate__()


def _pieces(tokenizer: Tokenizer) -> pa.Array:
    """The model's tokens by id, with room for the added ones."""
    vocabulary = tokenizer.get_vocab(with_added_tokens=False)
    pieces = [""] * (max([*vocabulary.values(), *tokenizer.get_added_tokens_decoder()]) + 1)
    for piece, number in vocabulary.items():
        pieces[number] = piece
    return pa.array(pieces, pa.large_string())


def _spellings(
    pieces: pa.Array,
    traits: Array,
    others: dict[int, tuple[bytes, int]],
    ends_unknown: Array | None = None,
    always_prepends: bool = False,
) -> Spellings:
    """`others` has the spellings and traits that replace those of some ids. Only tokens of words can be unknown."""
    order, traits = np.arange(len(pieces)), traits.astype(np.uint8)
    order[list(others)], traits[list(others)] = len(pieces) + np.arange(len(others)), [t for _, t in others.values()]
    replacements = pa.array([spelling for spelling, _ in others.values()], pa.large_binary())
    spelled = pa.concat_arrays([pieces.cast(pa.large_binary()), replacements]).take(order)
    data, bounds = text_buffers(spelled.view(pa.large_string()))
    ends = np.ones(1, bool) if ends_unknown is None else ends_unknown
    briefs = tracing.briefs_of(data, bounds, traits)
    return Spellings(data.view(np.int64), bounds, traits, briefs, ends, ends_unknown is not None, always_prepends)


def _byte_level(tokenizer: Tokenizer) -> Family:
    """Each character of a token stands for a byte: itself if that is printable, and otherwise the next that is not."""
    alphabet = np.sort(points_of("".join(pre_tokenizers.ByteLevel.alphabet())))
    printable, byte_of = alphabet[alphabet < 256], np.zeros(CODE_POINTS, np.uint8)
    byte_of[alphabet] = np.append(printable, np.setdiff1d(np.arange(256), printable))
    pieces = _pieces(tokenizer)
    data, ends = byte_of[points_of("".join(pieces.to_pylist()))], np.cumsum(pc.utf8_length(pieces).to_numpy())
    buffers = [None, pa.py_buffer(np.append(0, ends)), pa.py_buffer(data)]
    added = {number: (token.content.encode(), ADDED) for number, token in tokenizer.get_added_tokens_decoder().items()}
    return Family(
        _spellings(pa.Array.from_buffers(pa.large_binary(), len(pieces), buffers), np.zeros(len(pieces)), added)
    )


def _sentencepiece_bpe(tokenizer: Tokenizer, always_prepends: bool) -> Family:
    pieces = pc.replace_substring(_pieces(tokenizer), _MARK, " ")
    numbers = ((tokenizer.token_to_id(f"<0x{byte:02X}>"), byte) for byte in range(256))
    others = {number: (bytes([byte]), 0) for number, byte in numbers if number is not None}
    for number, token in tokenizer.get_added_tokens_decoder().items():
        if _MARK not in token.content:  # Gemma adds runs of marks, which its merges also make of spaces
            others[number] = token.content.encode(), _traits_of_added(tokenizer, number, token, always_prepends)
    traits = np.where(pc.starts_with(pieces, " "), tracing.MAY_LOSE_SPACE, 0)
    return Family(_spellings(pieces, traits, others, always_prepends=always_prepends))


def _traits_of_added(tokenizer: Tokenizer, number: int, token: AddedToken, always_prepends: bool) -> int:
    if token.normalized and tokenizer.normalizer and (always_prepends or token.rstrip):
        return UNPLACED  # it is sought with a space before it, or where the spaces have become marks
    if not token.rstrip:
        return ADDED
    is_merged_too = [each.id for each in tokenizer.model.tokenize(token.content)] == [number]
    return UNPLACED if is_merged_too else ADDED | tracing.TAKES_SPACES


def _wordpiece(tokenizer: Tokenizer) -> Family:
    """The unknown token is a whole word."""
    pieces, prefix = _pieces(tokenizer), tokenizer.model.continuing_subword_prefix
    continues = pc.starts_with(pieces, prefix)
    pieces = pc.if_else(continues, pc.utf8_slice_codeunits(pieces, len(prefix)), pieces)
    normalizer = Normalizer(tokenizer.normalizer, tokenizer.pre_tokenizer, by_grapheme=False)
    others = _added_words(tokenizer, normalizer)
    if (unknown := tokenizer.token_to_id(tokenizer.model.unk_token)) is not None:
        others[unknown] = b"", tracing.UNKNOWN | OPENS_WORD
    ends_unknown = np.zeros(CODE_POINTS, bool)
    ends_unknown[ord(" ")] = True
    return Family(_spellings(pieces, np.where(continues, 0, OPENS_WORD), others, ends_unknown), normalizer)


def _unigram(tokenizer: Tokenizer) -> Family:
    """The unknown token is a run of characters that are no tokens themselves."""
    pieces = _pieces(tokenizer)
    ends_unknown = np.zeros(CODE_POINTS, bool)
    ends_unknown[points_of("".join([" ", *pieces.filter(pc.equal(pc.utf8_length(pieces), 1)).to_pylist()]))] = True
    opens = pc.starts_with(pieces, _MARK)
    pieces = pc.if_else(opens, pc.utf8_slice_codeunits(pieces, 1), pieces)
    normalizer = Normalizer(tokenizer.normalizer, pre_tokenizers.WhitespaceSplit(), bool(tokenizer.normalizer))
    others = _added_words(tokenizer, normalizer)
    try:
        probe = tokenizer.model.tokenize("\U0010ffff")
    except Exception:  # the library has no class for this: the model has no unknown token
        probe = []
    if len(probe) == 1:
        others[probe[0].id] = b"", tracing.UNKNOWN
    return Family(_spellings(pieces, np.where(opens, OPENS_WORD, 0), others, ends_unknown), normalizer)


def _added_words(tokenizer: Tokenizer, normalizer: Normalizer) -> dict[int, tuple[bytes, int]]:
    def entry(token: AddedToken) -> tuple[bytes, int]:
        # Its span must start and end with what it spells, and not with spaces or what the normalizer drops.
        is_bare = all(normalizer.spelling(edge).strip(" ") for edge in (token.content[:1], token.content[-1:]))
        is_placed = is_bare and not (token.lstrip or token.rstrip)
        return normalizer.spelling(token.content).strip(" ").encode(), ADDED | (OPENS_WORD if is_placed else UNPLACED)

    return {number: entry(token) for number, token in tokenizer.get_added_tokens_decoder().items()}
