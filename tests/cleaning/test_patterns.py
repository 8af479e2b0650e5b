import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.cleaning.patterns import Pattern

PATTERNS = [
    *[r"^x{,3}y", r"x{,}y$", r"[[:alpha:]]", r"\s", r"\S\Z", r"^\w+$", r"(?a)^\w+$", r"\d\D", r"\bx\B", r"(?a)\bx"],
    *[r"(?i)ik|ß", r"(?i)[^s]", r"(?i:k)(?s:.)x", r"(?m)^y$", r"(?x) x \ y # note", r"[^\s\S]|y", r"x{2,1001}", r"y|"],
    *[r"(x)\1", r"x(?!y)", r"x*+y", r"(x|y)*?é", r"[\b\v]", r"^$", r"\N{DIGIT ONE}", r"x{1, 2}", r"(\w{900}){2}|y"],
]
texts = st.lists(st.text("xxxyy \n\x0b\x1c\x08é٣1_İıiIkKKſsßẞ:]a{,}", max_size=5), min_size=10, max_size=30)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("source", PATTERNS)
def test_a_pattern_means_what_it_means_to_python(source):
    pattern = Pattern(source)

    @given(texts)
    def check(rows):
        found = pattern.found_in(pa.array(rows, pa.large_string()))
        assert found.tolist() == [re.search(source, row) is not None for row in rows]

    check()


def test_nested_repeats_do_not_backtrack():
    assert Pattern(r"^(\w+ ?)+$").found_in(pa.array(["é" * 200 + "!", "é é"])).tolist() == [False, True]
