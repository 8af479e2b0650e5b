"""The rules of the spec's `clean` section, each over a whole column."""

from collections.abc import Sequence

from shardline.cleaning.sieve import Sieve
from shardline.reasons import Reason
from shardline.spec.model import Clean


def clean_texts(sieve: Sieve, names: Sequence[str], settings: Clean) -> None:
    """Clean the named columns, and set aside the rows where any of them is unfit."""
    for name in names:
        sieve.set_aside(sieve.frame[name].isna(), Reason.MISSING_TEXT)
        sieve.frame[name] = texts = sieve.frame[name].str.strip()
        sieve.set_aside(texts == "", Reason.EMPTY_TEXT)
        if settings.min_chars > 1 or settings.max_chars:
            lengths = texts.str.len()
            sieve.set_aside(lengths < settings.min_chars, Reason.TOO_SHORT)
            sieve.set_aside(lengths > (settings.max_chars or float("inf")), Reason.TOO_LONG)
