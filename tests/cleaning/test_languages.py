import random
from functools import cache

import pyarrow as pa
import pytest
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from shardline.cleaning.languages import Languages
from shardline.cleaning.languages.model import load_model
from shardline.cleaning.languages.preparing import prepared, starts_of
from tests.fuzz.inputs import text

SENTENCES = [
    "My parcel has not arrived yet, and nobody answers the phone",
    "Mein Paket ist noch nicht angekommen und niemand geht ans Telefon",
    "Mon colis n'est toujours pas arrive\u0301 et personne ne répond",
    "Моя посылка до сих пор не пришла и никто не отвечает",
    "Moj paket još nije stigao i niko se ne javlja",
    "Мој пакет још није стигао и нико се не јавља",
    "我的 包裹 还没有 到 也 没有人 接 电话",
    "12 345 ?! 🙂",
]


@cache
def library():
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@cache
def classified():
    rng, texts = random.Random(0), [""]
    for _ in range(5000):
        words = " ".join(rng.choices(SENTENCES, k=2)).split()
        count = rng.randint(1, 30) if rng.random() < 0.97 else 400
        texts.append(rng.choice([str, str, str.upper])(" ".join(rng.choices(words, k=count))))
    return texts, [library().classify(each[:1000]) for each in texts]


@pytest.mark.parametrize("wanted", [["en"], ["ru", "zh"], ["sr", "zh", "fr", "hr", "bs", "uk"]])
def test_the_verdicts_are_the_library_s(wanted):
    texts, found = classified()
    expected = [language not in wanted and sure >= 0.5 for language, sure in found]
    assert 500 < sum(expected) < 4000
    assert Languages(wanted).foreign(pa.array(texts)).tolist() == expected


def test_the_start_of_each_column_counts():
    english, russian = SENTENCES[0] * 30, SENTENCES[3] * 30
    rows = [[english] * 12, [russian] * 12, [""] * 11 + [russian], [english[:1000] + russian * 9] + [None] * 11]
    expected = [library().classify(" ".join((each or "")[:1000] for each in row))[0] != "en" for row in rows]
    assert expected == [False, True, True, False]
    assert Languages(["en"]).foreign(*map(pa.array, zip(*rows, strict=True))).tolist() == expected


def test_the_library_rebuilt_from_the_tables_is_the_same():
    texts, found = classified()
    assert list(map(load_model().library.classify, (each[:1000] for each in texts[:300]))) == found[:300]


def test_texts_are_cut_and_read_as_the_library_reads_them():
    rng = random.Random(0)
    texts = [rng.choice([str, str.upper])(text(rng, rng.choice([3, 400]))) for _ in range(1000)]
    ours = prepared(starts_of(pa.array(["skipped", *texts])[1:]), load_model().characters)
    assert ours.cast(pa.large_binary()).to_pylist() == [library()._encode(each[:1000]) for each in texts]
