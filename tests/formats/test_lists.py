import json
import random

import orjson
import pyarrow as pa
import pytest

from shardline.formats.json_text import json_escaped
from shardline.formats.lists import as_json, joined_by_spaces, read_lists
from shardline.kinds.tagging.distinct import dictionary_encoded

_draw = random.Random(0)
_PIECES = [*"aaab,, \"'\\\n\0\x1f]é語", '", "', "x" * 7, "y" * 31]
LISTS = [
    ["".join(_draw.choices(_PIECES[: _draw.choice([5, 99])], k=_draw.randrange(6))) for _ in range(_draw.randrange(30))]
    for _ in range(400)
]
WORDS = [word for each in LISTS for word in each]


@pytest.mark.parametrize("separator", [",", ", ", " ,", ",  ", " "])
def test_lists_are_read_wherever_their_quotes_and_escapes_fall(separator):
    cells = [json.dumps(each, separators=(separator, ":"), ensure_ascii=len(each) % 2) for each in LISTS]
    lists = read_lists(pa.array([*cells, '["a", "b""c", "d"]', '["a", "b', '", "c"]'])).lists.to_pylist()
    spaced = separator == " ,"  # left to the slower reader
    assert lists == [None if spaced and len(each) > 1 else each for each in LISTS] + [None] * 3


def test_lists_are_written_and_joined():
    lists = pa.array([["sliced off"], None, *LISTS], pa.large_list(pa.large_string()))[1:]
    assert as_json(lists).to_pylist() == [None, *(orjson.dumps(each).decode() for each in LISTS)]
    assert joined_by_spaces(lists).to_pylist() == [None, *map(" ".join, LISTS)]


def test_texts_are_escaped_as_orjson_does():
    texts = [*WORDS, *map("".join, LISTS)]
    escaped = json_escaped(pa.chunked_array([[None], texts], pa.string())).to_pylist()
    assert escaped == [None, *(orjson.dumps(each)[1:-1].decode() for each in texts)]


@pytest.mark.parametrize("words", [[], WORDS, [f"{number:015}"[::-1] for number in range(50_000)] * 2])
def test_words_are_numbered_as_arrow_does(words):
    texts = pa.array(words, pa.large_string())
    assert dictionary_encoded(texts).equals(texts.dictionary_encode())
