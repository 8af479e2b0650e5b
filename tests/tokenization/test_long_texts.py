import random

import pytest

from shardline.tokenization import encoder, long_texts
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.reference import Framing, Reference
from tests.support.project import DISTILBERT
from tests.tokenization.held_to_reference import AWKWARD, definition_of, table_of

NAMES = [DISTILBERT, "FacebookAI/roberta-base", "google-t5/t5-small", "Llama 3 style", "Qwen style"]
FRAMINGS = [
    Framing(parse_special_tokens=True),
    Framing(max_length=64),
    Framing(2, 65, token_types=True),
    Framing(max_length=64, truncation_side="left"),
]


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("name", NAMES)
def test_pieces_give_the_ids_of_the_whole(name, framing, monkeypatch):
    monkeypatch.setattr(encoder, "LONG_ROW_BYTES", 1000)
    monkeypatch.setattr(long_texts, "PIECE_CHARACTERS", 100)
    rng = random.Random(0)
    columns = [["".join(rng.choices(AWKWARD, k=rng.choice([0, 5, 1500]))) for _ in range(6)] for _ in range(2)]
    reference, table = Reference(definition_of(name), framing), table_of(*columns[: framing.texts])
    assert Encoder(reference).encode(table).to_pylist() == reference.encode(table).to_pylist()


@pytest.mark.parametrize("name", NAMES)
def test_long_runs_of_one_thing(name, monkeypatch):
    monkeypatch.setattr(long_texts, "PIECE_CHARACTERS", 1000)
    rng, reference = random.Random(0), Reference(definition_of(name), Framing())
    for _ in range(8):
        text = "".join(
            run * rng.choice([1, 99, 3001]) for run in rng.choices([*"a-1 \n\0東\u0301", "ab", "the "], k=12)
        )
        assert (
            reference.leading_ids(text, 1 << 40).tolist()
            == reference.tokenizer.encode(text, add_special_tokens=False).ids
        )


@pytest.mark.parametrize("part", ["word ", "word", "東京"])
def test_the_library_never_sees_a_long_text_whole(part):
    class Watched:
        model = None

        def encode_batch_fast(self, texts, **options):
            sizes.extend(map(len, texts))
            return tokenizer.encode_batch_fast(texts, **options)

    sizes, tokenizer = [], Reference(definition_of(DISTILBERT), Framing()).tokenizer
    text = part * 100_000
    assert long_texts.leading_ids(Watched(), text, 1 << 40).tolist() == tokenizer.encode(text).ids[1:-1]
    assert max(sizes) < 2 * long_texts.PIECE_CHARACTERS
