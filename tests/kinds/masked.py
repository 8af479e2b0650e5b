"""Tokenizers of each family, and the comparison of their labels with the library's offsets."""

import json
import random
from collections import Counter
from contextlib import suppress
from functools import cache

import pyarrow as pa
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from shardline.kinds.chat.writing import PARTS
from shardline.kinds.masking import Masker, trained_counts
from shardline.spec.shard_schema import IGNORED
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.reference import Framing, Reference
from shardline.tokenization.tables import NoKernel
from tests.support.project import WORDS
from tests.tokenization.held_to_reference import definition_of, engine_for

_MARK_SPACES = normalizers.Replace(" ", "▁")
SENTENCEPIECE = {
    "a space before all": (normalizers.Sequence([normalizers.Prepend("▁"), _MARK_SPACES]), None),
    "a space at the start": (None, pre_tokenizers.Metaspace("▁", "first", split=False)),
    "a space after added tokens": (None, pre_tokenizers.Metaspace("▁", "always", split=False)),
    "split at spaces": (None, pre_tokenizers.Metaspace("▁", "always", split=True)),
    "no space": (_MARK_SPACES, pre_tokenizers.Split(" ", "merged_with_previous")),
}


@cache
def _trained_model():
    tokenizer, rng = Tokenizer(models.BPE()), random.Random(0)
    corpus = ["".join(rng.choices([*WORDS, *"▁" * len(WORDS), *"\n.,é中19"], k=5)) for _ in range(2000)]
    tokenizer.train_from_iterator(corpus, trainers.BpeTrainer(vocab_size=600, show_progress=False))
    model = json.loads(tokenizer.to_str())["model"]
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"]]
    return {piece: number for number, piece in enumerate(pieces)}, list(map(tuple, model["merges"]))


@cache
def definition_for(name):
    if name not in SENTENCEPIECE:
        return definition_of(name)
    tokenizer = Tokenizer(models.BPE(*_trained_model(), unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer, tokenizer.pre_tokenizer = SENTENCEPIECE[name]
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", AddedToken("<|im_start|>", rstrip=True, normalized=False)])
    tokenizer.add_tokens([AddedToken(each, normalized=False) for each in ("▁▁", "\n\n") if name == "no space"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer.to_str()


@cache
def _loaded(definition, parsed, by_kernel):
    reference, engine = Reference(definition, Framing(parse_special_tokens=parsed)), None
    with suppress(NoKernel):
        engine = engine_for(definition, parsed) if by_kernel else None
    return reference, Masker(reference), engine


def assert_labelled(definition, rows, skipped=0, parsed=True, by_kernel=False):
    """A token is trained on if its span has a trained character. Returns the rows that each engine is credited with."""
    reference, masker, engine = _loaded(definition, parsed, by_kernel)
    table = masker.encode(pa.array(rows, PARTS)[skipped:], encoder := Encoder(reference, engine))
    counts, (before, after) = trained_counts(table["labels"].combine_chunks()), reference.frame
    for parts, row, count in zip(rows[skipped:], table.to_pylist(), counts, strict=True):
        encoding = reference.tokenizer.encode("".join(parts))
        assert row["input_ids"] == encoding.ids
        assert count == sum(label != IGNORED for label in row["labels"][1:])
        trained = [number & 1 for number, part in enumerate(parts) for _ in part]
        tokens = zip(encoding.ids, encoding.offsets, encoding.tokens, row["labels"], strict=True)
        for index, (number, (start, stop), token, label) in enumerate(tokens):
            if index < before or index >= len(encoding) - after:
                assert label == (IGNORED if index < before else number)
            elif any(trained[start:stop]):
                assert label == number, f"{token!a} in {parts!a}"
            # Byte-level spans may omit spaces.
            elif "Ġ" not in token or (token.strip("Ġ") and not any(trained[max(start - 1, 0) : stop])):
                assert label == IGNORED, f"{token!a} in {parts!a}"
    return Counter(+encoder.rows_by_engine)
