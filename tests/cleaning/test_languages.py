import random

import pytest
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from shardline.cleaning.languages import Languages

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


@pytest.mark.parametrize("wanted", [["en"], ["sr", "zh", "fr"]])
def test_the_kernel_agrees_with_the_library(wanted):
    rng, library = random.Random(0), LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    texts = [""]
    for _ in range(5000):
        words = " ".join(rng.choices(SENTENCES, k=2)).split()
        texts.append(rng.choice([str, str, str.upper])(" ".join(rng.choices(words, k=rng.randint(1, 30)))))
    expected = [language not in wanted and sure >= 0.5 for language, sure in map(library.classify, texts)]
    assert 1000 < sum(expected) < 4000
    assert Languages(wanted).foreign(texts).tolist() == expected
