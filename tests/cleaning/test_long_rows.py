"""Rows that would take hours if a rule were quadratic."""

import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.cleaning.rewriting import rewrites_of
from shardline.spec.cleaning import Clean

MANY = 200_000


def rewritten(text, **rule):
    (rewrite,) = rewrites_of(Clean(**rule)).values()
    return rewrite(pa.array([text], pa.large_string()))[0].as_py()


@pytest.mark.parametrize(
    ("part", "left"),
    [
        ("<script <!-- -->", "<script "),
        ("<!-- <style></style>", "<!-- "),
        ("<a x=\">\"''", "\"''"),
    ],
)
def test_markup_that_never_closes(part, left):
    text = rewritten(part * MANY, html=True)
    assert text == left * MANY


def test_a_long_run_of_marks():
    assert rewritten("x" + "\u0301\u0316" * MANY, unicode="NFC") == "x" + "\u0316" * MANY + "\u0301" * MANY


@given(
    st.lists(st.text("\u0301\u0316\u0344\u0f73\u0f71\uff9e\u0334≠\u093f", min_size=30) | st.text("eカ ᄀ", max_size=2)),
    st.sampled_from(["NFC", "NFKC", "NFD", "NFKD"]),
)
def test_sorting_marks_beforehand_changes_no_result(parts, form):
    text = "long " * 300 + "".join(parts)
    assert rewritten(text, unicode=form) == unicodedata.normalize(form, text)
