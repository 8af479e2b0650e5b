"""The tokenizer kernels against the reference, and what is built on them."""

import json
import random
from functools import cache, partial
from itertools import pairwise, product

import numpy as np
import pyarrow as pa
from tokenizers import AddedToken, Tokenizer

from shardline.jit import text_buffers
from shardline.tokenization.cpu import CpuEngine
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.kernels.cutting import cut_texts
from shardline.tokenization.kernels.layout import MARK_ALWAYS
from shardline.tokenization.reference import Framing, Reference
from shardline.tokenization.tables import tables_for
from tests.fuzz.inputs import size, text, texts
from tests.support.project import DISTILBERT
from tests.tokenization.held_to_reference import AWKWARD, MARKING_STYLES, STYLES, definition_of, table_of
from tests.tokenization.test_bpe_and_unigram import PUBLISHED

WORDPIECE = [DISTILBERT, "google-bert/bert-base-cased", "google-bert/bert-base-multilingual-cased"]
UNIGRAM = ["FacebookAI/xlm-roberta-base", "google-t5/t5-small"]
NAMES = [name if isinstance(name, str) else name.values[0] for name in PUBLISHED]  # the slow ones are wrapped
BPE = [name for name in [*NAMES, *STYLES] if name not in UNIGRAM]
ONE_OF_EACH = [DISTILBERT, "openai-community/gpt2", "Qwen style", "google-t5/t5-small"]
OTHER_SHAPES = ["o200k style", "DeepSeek style", *MARKING_STYLES]
FAMILIES = {
    "wordpiece": (WORDPIECE, [0]),
    "bpe": (BPE, [0]),
    "sentencepiece": (list(MARKING_STYLES), [0, 1, 2]),
    "unigram": (UNIGRAM, [0]),
    "added_tokens": (ONE_OF_EACH, [1, 2]),
}
ADDED = ["<a>", "<a>>", "a><", "ing", "the end", " x", "中文", "Zz", "\n\n", "é!", "12"]


@cache
def definition_with(name, added):
    return with_added(definition_of(name), added)


def with_added(definition, added, contents=ADDED, normalized=0):
    """`added`, unless 0, seeds a choice of further tokens and of how each is matched."""
    if not added:
        return definition
    rng, tokenizer = random.Random(added), Tokenizer.from_str(definition)
    for content in rng.sample(contents, 6):
        flags = {flag: rng.random() < 0.15 for flag in ("single_word", "lstrip", "rstrip", "special")}
        is_normalized = bool(normalized) and rng.random() < normalized
        tokenizer.add_tokens([AddedToken(content, normalized=is_normalized, **flags)])
    return tokenizer.to_str()


@cache
def spellings_of(name):
    """Added tokens, whole and in part, and a sample of the vocabulary."""
    added = [token["content"] for token in json.loads(definition_of(name))["added_tokens"]][:30]
    tokenizer = Tokenizer.from_str(definition_of(name))
    known = [tokenizer.decode([number]) for number in random.Random(0).sample(range(tokenizer.get_vocab_size()), 200)]
    return [*AWKWARD, *ADDED * 5, *added, *(token[:-1] or token for token in added), *filter(None, known)]


@cache
def loaded(name, added, parse_special_tokens):
    definition = definition_with(name, added)
    reference = Reference(definition, Framing(parse_special_tokens=parse_special_tokens))
    return reference, tables_for(definition, parse_special_tokens)


def reframed(reference, framing):
    """Loading a large tokenizer again for each framing would take most of the time."""
    reference.framing = framing
    if framing.max_length:
        reference.tokenizer.enable_truncation(framing.max_length)
    else:
        reference.tokenizer.no_truncation()
    return reference


def make_rows(names, added, rng):
    name, is_pair = rng.choice(names), rng.random() < 0.3
    first = texts(rng, 60, spellings_of(name))
    columns = [first, [text(rng, extra=spellings_of(name)) for _ in first]] if is_pair else [first]
    # The reference keeps all that it cuts off, and for a pair every combination of it.
    least = 6 + max(map(len, first)) // 20 * is_pair
    max_length = rng.choice([None, least + size(rng, 600)])
    framing = Framing(len(columns), max_length, rng.random() < 0.8, rng.random() < 0.5, is_pair and rng.random() < 0.7)
    return name, rng.choice(added), framing, columns, rng.randint(0, len(first))


def check_ids(name, added, framing, columns, cut):
    reference, tables = loaded(name, added, framing.parse_special_tokens)
    # An engine of its own, so that no earlier case has a say. The second pass meets the words that it has kept.
    encoder, table = Encoder(reframed(reference, framing), CpuEngine(tables)), table_of(*columns)
    expected = reference.encode(table).to_pylist()
    for given in (table, pa.concat_tables([table[:cut], table[cut:]])):
        for *row, ours, theirs in zip(*columns, encoder.encode_unchecked(given).to_pylist(), expected, strict=True):
            assert ours == theirs, f"{name}, {framing}\n{row!a:.500}\n{ours!a:.300}\n{theirs!a:.300}"


def make_cuts(rng):
    name = rng.choice([*ONE_OF_EACH, *OTHER_SHAPES])
    return name, texts(rng, extra=spellings_of(name)), 4 + size(rng, 256)


def check_cuts(name, rows, piece_bytes):
    """A text's pieces, each encoded alone, give the text's ids."""
    reference, tables = loaded(name, 0, False)
    tokenizer = reframed(reference, Framing()).tokenizer
    data, offsets = text_buffers(pa.array(rows))
    bounds, first = np.empty(len(offsets) + offsets[-1] // piece_bytes, np.int64), np.empty_like(offsets)
    count = cut_texts(data, offsets, piece_bytes, tables, bounds, first)
    assert bounds[first].tolist() == offsets.tolist()
    pieces = [data[start:stop].tobytes().decode() for start, stop in pairwise(bounds[: count + 1])]
    for row, (start, stop) in zip(rows, pairwise(first), strict=True):
        # Where a mark is put before every text, it stands for the space that a later piece starts with.
        later = [piece[tables.marking == MARK_ALWAYS :] for piece in pieces[start + 1 : stop]]
        whole, *parts = tokenizer.encode_batch([row, pieces[start], *later], add_special_tokens=False)
        assert "".join(pieces[start:stop]) == row
        assert not tables.can_cut or [number for part in parts for number in part.ids] == whole.ids, ascii(row)


def load_for(target):
    for name, added, parse_special_tokens in product(*FAMILIES.get(target, ([], [])), [False, True]):
        loaded(name, added, parse_special_tokens)


TARGETS = {target: (partial(make_rows, *family), check_ids) for target, family in FAMILIES.items()}
TARGETS |= {"cutting": (make_cuts, check_cuts)}
