import json

import pyarrow as pa
import pytest

from shardline.fingerprints.contamination import EvaluationNgrams
from shardline.fingerprints.hashing import buffers_of


def column(texts):
    return buffers_of(pa.array(texts, pa.large_string()))


def found(evaluation, *columns):
    return EvaluationNgrams([column(evaluation)], 13).found_in(list(map(column, columns))).tolist()


@pytest.mark.parametrize(
    ("question", "prompt"),
    [
        ("Which river flows through Porto?", "Answer briefly.\nQ: which river flows through PORTO\nA:"),
        ("Who wrote Emma?", "Tell me, who wrote Emma?"),
        ("Name the lightest metal.", "Name the lightest metal, and say why."),
        ("哪条河流经波尔图？", "请简短回答哪条河流经波尔图并说明理由"),
        (json.dumps([{"role": "user", "content": "Who wrote Emma?"}]), "Tell me, who wrote Emma?"),
    ],
)
def test_a_short_question_is_found_inside_a_prompt(question, prompt):
    rows = ["Who wrote", "Emma and which river", "flows through Porto", prompt, ""]
    assert found(["Yes", question, "How deep is the lake at Annecy?"], rows) == [False, False, False, True, False]


@pytest.mark.parametrize("text", ["Yes", "42", "New York City", "None of the above.", "Which of these is true?", ""])
def test_a_trivial_text_sets_no_other_row_aside(text):
    assert found([text], [f"He said {text} and left", "Well?"], ["Fine", text]) == [False, False]


def test_an_instruction_that_a_benchmark_repeats_is_no_question():
    assert found(["Translate this sentence into French."] * 30, ["Translate this sentence into French. Hi"]) == [False]
