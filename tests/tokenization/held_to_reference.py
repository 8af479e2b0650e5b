"""Texts that try a tokenizer, and the comparison with `AutoTokenizer`."""

import json
import random
from functools import cache

import pyarrow as pa
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from shardline.tokenization.cpu import CpuEngine
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.reference import Framing, Reference
from shardline.tokenization.tables import tables_for
from shardline.tokenization.tables.bpe import DEEPSEEK, LLAMA3, O200K, QWEN, TEKKEN
from tests.support.project import auto_tokenizer

AWKWARD = [
    *" \t\n\r\x00\x1f\x7f\x85\xa0\xad\u200b\u200d\u2028\u3000\ufeff\ufffd\ufe0f▁",
    *"'’.,!#_-…≠½ªİıßẞſΣςǅﬁﷺÅé\u0301\u0327\u0334\u0345\u302e\U0001d165\u0600",
    *"中文한국어\u1100\u1161\u11a8ｶﾞกิ่कि्यاَя🙂",
    *"/ぁ゙゛・\u3040ʰ龥龦",
    *["  ", "   ", " \n", "\r\n", "\n\n", "'s", "'T", "'ll", "'RE", "'ve", "0", "12", "2024", "٣", "##", "##ing"],
    *["[SEP]", "[UNK]", "</s>", "<unk>", "<mask>", "<|endoftext|>", "<|im_start|>", "[unused1]", "|||IP_ADDRESS|||"],
    *["the", " the", "Hello", "unaffable", "internationalization", "x" * 23, "y" * 24, "z" * 100, "z" * 101],
]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4) | st.text("abcXYZ 19", max_size=12), max_size=25).map(
    "".join
)


STYLES = {
    "Llama 3 style": ([pre_tokenizers.Split(Regex(LLAMA3), "isolated")], None, True),
    "Qwen style": ([pre_tokenizers.Split(Regex(QWEN), "isolated")], normalizers.NFC(), False),
    "o200k style": ([pre_tokenizers.Split(Regex(O200K), "isolated")], None, True),
    "Tekken style": ([pre_tokenizers.Split(Regex(TEKKEN), "removed", invert=True)], None, True),
    "DeepSeek style": ([pre_tokenizers.Split(Regex(each), "isolated") for each in DEEPSEEK], None, False),
    "digits apart": ([pre_tokenizers.Digits(individual_digits=True)], None, False),
}


_MARKED = normalizers.Replace(" ", "▁")
MARKING_STYLES = {
    "Llama 2 style": (normalizers.Sequence([normalizers.Prepend("▁"), _MARKED]), None),
    "Mistral style": (None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
    "Gemma style": (_MARKED, pre_tokenizers.Split(" ", "merged_with_previous")),
    "marks split": (None, pre_tokenizers.Metaspace(prepend_scheme="always", split=True)),
    "no first mark": (None, pre_tokenizers.Metaspace(prepend_scheme="never", split=False)),
}


@cache
def trained_model(is_byte_level):
    """Trained with no pre-tokenizer, so that a wrong cut between words shows in the ids."""
    tokenizer, rng = Tokenizer(models.BPE()), random.Random(0)
    corpus = ["".join(rng.choices([*AWKWARD, *"abcXYZ 19" * 6], k=4)) for _ in range(30_000)]
    if is_byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    else:
        tokenizer.normalizer = _MARKED
    alphabet, specials = pre_tokenizers.ByteLevel.alphabet(), ["<|endoftext|>", "<|im_start|>"]
    trainer = trainers.BpeTrainer(
        vocab_size=6000, initial_alphabet=alphabet, special_tokens=specials, show_progress=False
    )
    tokenizer.train_from_iterator(corpus, trainer)
    return tokenizer.to_str()


def marking_definition(normalizer, pre_tokenizer):
    """As in Gemma, a space may be merged to a few characters before it, and line ends are added tokens."""
    model = json.loads(trained_model(False))["model"]
    merges = [(left, right) for left, right in model["merges"] if right[0] != "▁" or left[-1] in "▁.Z中"]
    tokens = [*model["vocab"], *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = Tokenizer(
        models.BPE({token: number for number, token in enumerate(tokens)}, merges, byte_fallback=True)
    )
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "</s>"])
    added = [
        "[unused1]",
        "\n\n",
        "\n\n\n",
        "▁▁",
        *(f"<unused{number}>" for number in range(2500 * (normalizer is _MARKED))),
    ]
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in added])
    return tokenizer.to_str()


def trained_definition(first_steps, normalizer, ignore_merges):
    tokenizer = Tokenizer.from_str(trained_model(True))
    tokenizer.model.ignore_merges = ignore_merges
    has_pattern = isinstance(first_steps[0], pre_tokenizers.Split)
    last_step = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not has_pattern)
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizers.Sequence([*first_steps, last_step]), normalizer
    tokenizer.add_tokens(["[unused1]", "the the" if normalizer else "the_the"])
    return tokenizer.to_str()


@cache
def definition_of(name):
    if name in STYLES:
        return trained_definition(*STYLES[name])
    if name in MARKING_STYLES:
        return marking_definition(*MARKING_STYLES[name])
    return auto_tokenizer(name).backend_tokenizer.to_str()


@cache
def engine_for(definition, parse_special_tokens=False, engine=CpuEngine):
    return engine(tables_for(definition, parse_special_tokens))


@cache
def encoder_for(definition, framing=None, engine=CpuEngine):
    framing = framing or Framing()
    return Encoder(Reference(definition, framing), engine_for(definition, framing.parse_special_tokens, engine))


def table_of(*columns):
    return pa.table({str(number): pa.array(column, pa.large_string()) for number, column in enumerate(columns)})


def assert_exact(encoder, *columns):
    table = table_of(*columns)
    got, expected = encoder.encode_unchecked(table), encoder.reference.encode(table)
    if not got.equals(expected):
        for *row, ours, theirs in zip(*columns, got.to_pylist(), expected.to_pylist(), strict=True):
            assert ours == theirs, ascii(row)


def every_code_point(pattern, step=1):
    """Each character in a setting such as "a{}b". Unassigned planes are many alike, so a few stand for them."""
    points = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200), *range(0x32400, 0x110000, 997)]
    return [pattern.replace("{}", chr(point)) for point in points[::step]]
