"""Writes the table in shardline/cleaning from Unicode 14, which is what Python 3.11 has.

    uv run --no-project --python 3.11 --with numpy scripts/character_table.py

The table decides splits, so it never changes. This script is the record of how it was made.
"""

import sys
import unicodedata
from pathlib import Path

import numpy as np

TARGET = Path(__file__).parents[1] / "include/shardline/fingerprints/unicode14.npz"
SPACE, MARK, LETTER, UNSPACED = range(4)
UNSPACED_SCRIPTS = {"CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "YI"}


def kind_of(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace():
        return SPACE
    if category == "Lo" and unicodedata.name(character, "").partition(" ")[0] in UNSPACED_SCRIPTS:
        return UNSPACED
    return LETTER if category[0] in "LMN" else MARK


def form_of(character: str) -> str:
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    return "".join(" " if each.isspace() else each for each in folded)


def main() -> None:
    if unicodedata.unidata_version != "14.0.0":
        sys.exit(f"This Python has Unicode {unicodedata.unidata_version}. Run the script with Python 3.11.")
    characters = list(map(chr, range(sys.maxunicode + 1)))
    forms = {each: form for each in characters if (form := form_of(each)) != each}
    np.savez_compressed(
        TARGET,
        kinds=np.array(list(map(kind_of, characters)), np.uint8),
        changed=np.array(list(map(ord, forms)), np.int32),
        lengths=np.array(list(map(len, forms.values())), np.uint8),
        forms=np.array(list(map(ord, "".join(forms.values()))), np.int32),
    )


if __name__ == "__main__":
    main()
