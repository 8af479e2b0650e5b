"""Gives each text the first quality rule that it breaks."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.cleaning.languages import Languages
from shardline.cleaning.quality.measuring import measures_of
from shardline.cleaning.quality.thresholds import FILTERS, Filter, fineweb, is_unspaced
from shardline.cleaning.sieve import Sieve
from shardline.jit import Array
from shardline.reasons import Reason

_NO_LANGUAGE = "zxx"


def judge_quality(sieve: Sieve, columns: Sequence[pa.Array], names: Sequence[str]) -> None:
    """Set aside the rows whose texts, as the paragraphs of one document, break a rule of the named sets."""
    rows = np.flatnonzero(standing := sieve.standing)
    filters = [each for name in FILTERS if name in names for each in FILTERS[name]]
    for reason, broken in breaches(_document([column.filter(standing) for column in columns]), filters):
        marked = np.zeros_like(standing)
        marked[rows] = broken
        sieve.set_aside(marked, reason)


def breaches(texts: pa.Array, filters: Sequence[Filter]) -> list[tuple[Reason, Array]]:
    """Each rule in turn, and which texts break it."""
    measures = measures_of(texts, words=set(filters) != {fineweb})

    def judged(foreign: Array) -> list[tuple[Reason, Array]]:
        return [rule for each in filters for rule in each(measures, foreign)]

    def first_broken(foreign: Array) -> Array:
        return np.argmax([*(broken for _, broken in judged(foreign)), np.ones(len(texts), bool)], axis=0)

    # Finding a language costs more than all the rest, so it is done only where it decides something.
    foreign = is_unspaced(measures)
    if (doubtful := first_broken(foreign) != first_broken(np.ones_like(foreign))).any():
        foreign[doubtful] = _english().foreign(texts.filter(doubtful))
    return judged(foreign)


@cache
def _english() -> Languages:
    return Languages(["en", _NO_LANGUAGE])


def _document(columns: Sequence[pa.Array]) -> pa.Array:
    document, *others = (column.cast(pa.large_string()).fill_null("") for column in columns)
    for texts in others:
        joined = pc.binary_join_element_wise(document, texts, pa.scalar("\n\n", pa.large_string()))
        document = pc.if_else(pc.equal(texts, ""), document, joined)
    return document
