"""How fingerprints see each character: with its case, compatibility form and kind of space folded away."""

import unicodedata
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shardline.jit import Array, sources_hash
from shardline.machine import cached_folder

SPACE, MARK, LETTER, UNSPACED = range(4)
"""Kinds of character. MARK is punctuation and symbols; UNSPACED is a letter of a script written without spaces."""

_UNSPACED_SCRIPTS = {"CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "YI"}

KIND_SHIFT = 21
POINT_MASK = (1 << KIND_SHIFT) - 1


class Folding(NamedTuple):
    """Code point `n` becomes `folded[at[n] : at[n + 1]]`, each a code point below its kind."""

    folded: Array
    at: Array


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace():
        return SPACE
    if category == "Lo" and (unicodedata.name(character, "").partition(" ")[0] in _UNSPACED_SCRIPTS):
        return UNSPACED
    return LETTER if category[0] in "LMN" else MARK


def _build(folder: Path) -> None:
    forms = [
        unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(point)).casefold()) for point in range(0x110000)
    ]
    folded = [_kind(each) << KIND_SHIFT | ord(" " if each.isspace() else each) for each in "".join(forms)]
    np.save(folder / "folded", np.array(folded, np.int32))
    np.save(folder / "at", np.cumsum([0, *map(len, forms)], dtype=np.int32))


@cache
def folding() -> Folding:
    folder = cached_folder(f"folding/{unicodedata.unidata_version}-{sources_hash(Path(__file__).parent)}", _build)
    return Folding(*(np.load(folder / f"{name}.npy") for name in Folding._fields))
