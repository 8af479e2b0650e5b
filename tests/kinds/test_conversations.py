"""The forms in which people store conversations all reach the model whole."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from shardline.errors import GateError, InputError
from shardline.kinds.chat.conversations import read_conversation
from tests.kinds.test_generative import SMOL, chat, generative, in_order, trained
from tests.support.project import auto_tokenizer

WITH_TOOLS = (
    "{% if tools %}<|im_start|>tools {{ tools | tojson }}<|im_end|>{% endif %}"
    "{% for m in messages if m.role in ['system', 'user', 'assistant', 'tool'] %}"
    "{% if m.role == 'tool' and not messages[loop.index0 - 1].tool_calls %}{{ raise_exception('No call') }}{% endif %}"
    "<|im_start|>{{ m.role }}<repo_name>{{ m.content }}"
    "{% for call in m.tool_calls or [] %}({{ call.function.name }} {{ call.function.arguments | tojson }}){% endfor %}"
    "<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant<repo_name>{% endif %}"
)
TOOL = {"name": "tide", "description": "Gives the tide", "parameters": {"properties": {"port": {"type": "string"}}}}
AS_TEXT = {"name": "tide", "arguments": '{"port": "Hull"}'}
ASKED, ANSWERED = chat("When?", "At noon.")
CALLS = {
    "OpenAI": [
        ASKED,
        {"role": "assistant", "content": None, "tool_calls": [{"id": "a", "type": "function", "function": AS_TEXT}]},
        {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "12"}]},
        ANSWERED,
    ],
    "OpenAI, old": [
        ASKED,
        {"role": "assistant", "function_call": AS_TEXT},
        {"role": "function", "name": "tide", "content": "12"},
        ANSWERED,
    ],
    "OpenAI's Responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "When?"}]},
        {"type": "function_call", "call_id": "a", **AS_TEXT},
        {"type": "function_call_output", "call_id": "a", "output": "12"},
        ANSWERED,
    ],
    "ShareGPT": [
        {"from": "human", "value": "When?"},
        {"from": "function_call", "value": '{"name": "tide", "arguments": {"port": "Hull"}}'},
        {"from": "observation", "value": "12"},
        {"from": "gpt", "value": "At noon."},
    ],
    "ms-swift": [
        ASKED,
        {"role": "tool_call", "content": json.dumps(AS_TEXT)},
        {"role": "tool_response", "content": 12},
        ANSWERED,
    ],
}


def text_of(row):
    return auto_tokenizer(SMOL).decode(row["input_ids"])


def test_every_form_of_a_tool_call_gives_the_templates_own(project):
    records = [
        {
            "messages": messages,
            "functions" if "old" in name else "tools": json.dumps([TOOL]) if "GPT" in name else [TOOL],
        }
        for name, messages in CALLS.items()
    ]
    rows = in_order(generative(project, records, kind="chat", chat_template=WITH_TOOLS).set(clean={"dedupe": "none"}))
    assert list(map(trained, rows)) == [['(tide {"port": "Hull"})<|im_end|>', "At noon.<|im_end|>"]] * len(CALLS)
    assert all("Gives the tide" in text_of(row) and "tool<repo_name>12<" in text_of(row) for row in rows)
    assert not project.version().manifest.notices


def test_parts_of_one_turn_are_joined():
    calls = [{"role": "tool_call", "content": json.dumps(AS_TEXT)}] * 2
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}
    _, answer = read_conversation(json.dumps([ASKED, thought, ANSWERED, *calls]))
    assert (answer["reasoning_content"], answer["content"], len(answer["tool_calls"])) == ("Hm", "At noon.", 2)


@pytest.mark.parametrize(
    ("record", "template", "reason"),
    [
        ({"messages": CALLS["OpenAI"], "tools": [TOOL]}, None, "tools_left_out"),
        ({"messages": CALLS["OpenAI"]}, WITH_TOOLS.replace(", 'tool']", "]"), "tool_result_left_out"),
        ({"messages": CALLS["OpenAI"]}, WITH_TOOLS.replace("call.function.arguments", "{}"), "tool_call_left_out"),
        ({"messages": chat("a", "b"), "system": "a"}, WITH_TOOLS.replace("'system', ", ""), "system_prompt_left_out"),
        (
            {"messages": chat("a", "b", "a", "b")},
            WITH_TOOLS.replace("in messages if", "in messages[-2:] if"),
            "message_left_out",
        ),
        (
            {"messages": chat("a", "<think>b</think>b")},
            WITH_TOOLS.replace("m.content", "m.content.split('</think>')[-1]"),
            "reasoning_left_out",
        ),
        (
            {"messages": chat("a", "    return 1")},
            WITH_TOOLS.replace("m.content", "m.content | trim"),
            "indentation_left_out",
        ),
    ],
)
def test_what_a_template_leaves_out_is_named(project, record, template, reason):
    with pytest.raises((GateError, InputError), match=f"{reason}.*Set task.chat_template"):
        generative(project, [record], kind="chat", chat_template=template).build()


def test_a_template_that_writes_calls_but_takes_no_tools_gets_them_in_the_system_turn(project):
    record = {"messages": CALLS["OpenAI"], "tools": [TOOL], "system": "Be brief."}
    (row,) = in_order(generative(project, [record], kind="chat", chat_template=WITH_TOOLS.replace("if tools", "if 0")))
    assert text_of(row).startswith(f"<|im_start|>system<repo_name>Be brief.\n\nTools: {json.dumps([TOOL])}<|im_end|>")
    assert trained(row) == ['(tide {"port": "Hull"})<|im_end|>', "At noon.<|im_end|>"]


def test_a_developer_is_a_system_and_indentation_stays(project):
    messages = [{"role": "developer", "content": "Be brief."}, *chat(" def f():", "\n    return 1\n")]
    (row,) = in_order(generative(project, [{"messages": messages}], kind="chat", chat_template=WITH_TOOLS))
    assert text_of(row).startswith("<|im_start|>system<repo_name>Be brief.<|im_end|><|im_start|>user<repo_name>def")
    assert trained(row) == ["    return 1<|im_end|>"]


def test_the_token_that_opens_the_next_turn_is_trained_as_the_stop(project):
    template = (
        "{% for m in messages %}<issue_{{ 'start' if m.role == 'user' else 'comment' }}>{{ m.content }}{% endfor %}"
    )
    (row,) = in_order(generative(project, [{"messages": chat(*"abcd")}], kind="chat", chat_template=template))
    assert trained(row) == ["b<issue_start>", "d<issue_start>"]


@pytest.mark.parametrize("parse", [False, True])
def test_an_answer_that_ends_with_the_end_token_has_it_once(project, parse):
    generative(
        project, [{"messages": chat("a", "b<|im_end|>\n")}], tokenizer={"parse_special_tokens": parse}, kind="chat"
    )
    assert list(map(trained, in_order(project))) == [["b<|im_end|>"]]


def test_marks_keep_turns_and_parts_from_being_trained(project):
    marks = [
        {"weight": 0},
        {"loss_weight": 0.0},
        {"training": False},
        {"train": False},
        {"loss": False},
        {"masked": True},
    ]
    records = [{"messages": [ASKED, ANSWERED | mark, *chat(f"{n}?", "Yes")]} for n, mark in enumerate(marks)]
    parts = [{"type": "text", "text": "Wrong.", "train": False}, {"type": "text", "text": " Right."}]
    details = [
        {"begin_offset": 0, "end_offset": 5, "train": False},
        {"begin_offset": 6, "end_offset": 12, "train": True},
    ]
    records += [
        {"messages": chat("By parts?", parts)},
        {"messages": [ASKED, {"role": "assistant", "content": "Wrong. Right.", "train_detail": details}]},
        {"messages": chat("Wanted?", "No"), "label": False},
        {"messages": chat("Tagged?", "No"), "kto_tag": False},
        {"messages": [ASKED, ANSWERED | {"weight": 0}]},
        {"messages": chat("Liked?", "Yes"), "label": True},
    ]
    rows = in_order(generative(project, records, kind="chat").set(clean={"whitespace": True}))
    assert list(map(trained, rows)) == [["Yes<|im_end|>"]] * 6 + [[" Right.<|im_end|>"]] * 2 + [["Yes<|im_end|>"]]
    assert all("assistant\nWrong. Right.<" in text_of(row) for row in rows[6:8])
    assert project.rejects() == [(line, "do_not_train") for line in (9, 10, 11)]


def test_a_key_that_has_no_effect_is_named(project):
    records = [
        {"messages": [ASKED | {"rating": 1}, ANSWERED | {"weight": 0.5, "skip": True, "audio": None}], "label": 0}
    ]
    (notice,) = generative(project, records, kind="chat").set(clean={"html": True}).build().notices
    assert all(f"'{key}' (1)" in notice for key in ("rating", "weight", "skip", "label"))
    assert "audio" not in notice


@pytest.mark.parametrize("form", [list, lambda messages: np.array(messages, object)], ids=["lists", "arrays"])
def test_messages_that_pandas_saved_to_csv(project, form):
    call = CALLS["OpenAI"][1]
    chats = [chat('It\'s "so"\n{x}\n', "Yes 🙂"), [ASKED, call | {"tool_calls": form(call["tool_calls"])}]]
    frame = pd.DataFrame({"messages": list(map(form, chats)), "tools": [None, form([TOOL])], "id": [0, 1]})
    generative(project, [], kind="chat", chat_template=WITH_TOOLS).write("b.csv", frame.to_csv(index=False))
    rows = in_order(project)
    assert list(map(trained, rows)) == [["Yes 🙂<|im_end|>"], ['(tide {"port": "Hull"})<|im_end|>']]
    assert 'It\'s "so"\n{x}<' in text_of(rows[0])


@pytest.mark.parametrize("name", ["b.jsonl", "b.parquet"])
@pytest.mark.parametrize(
    "task",
    [{"kind": "chat"}, {"kind": "instruction", "instruction": "prompt", "output": "completion", "prompt": "chat"}],
)
def test_only_the_completion_of_a_prompt_is_trained(project, task, name):
    record = {"id": 0, "prompt": chat("Be <b>kind</b>.", "One?", "1", "Two?", first="system"), "completion": [ANSWERED]}
    pq.write_table(pa.Table.from_pylist([record]), sink := pa.BufferOutputStream())
    generative(project, [], **task).write(name, [record] if "json" in name else sink.getvalue().to_pybytes())
    (row,) = in_order(project.set(clean={"html": True}))
    expected = [*chat("Be kind.", "One?", "1", "Two?", first="system"), ANSWERED]
    assert row["input_ids"] == auto_tokenizer(SMOL).apply_chat_template(expected)["input_ids"]
    assert trained(row) == ["At noon.<|im_end|>"]


def test_an_answer_in_json_is_text_and_a_list_of_answers_is_not(project):
    records = [{"instruction": "Extract", "output": output} for output in ('[{"role": "cook"}]', [{"a": 1}], ["b"])]
    generative(project, records, kind="instruction", prompt="chat").set(gates={"max_rejected": 1})
    assert list(map(trained, in_order(project))) == [['[{"role": "cook"}]<|im_end|>']]
    assert project.rejects() == [(2, "wrong_type"), (3, "wrong_type")]


def test_alpacas_system_and_history(project):
    records = [
        {"instruction": "And then?", "output": "Rest.", "system": "Be brief.", "history": history}
        for history in ([], [["First?", "Walk."]])
    ]
    with pytest.raises(InputError, match=r"a\.jsonl, line 2: .*Set task.prompt to chat"):
        generative(project, records, kind="instruction").build()
    _, row = in_order(project.set(task={"prompt": "chat"}))
    expected = chat("Be brief.", "First?", "Walk.", "And then?", "Rest.", first="system")
    assert row["input_ids"] == auto_tokenizer(SMOL).apply_chat_template(expected)["input_ids"]
    assert trained(row) == ["Walk.<|im_end|>", "Rest.<|im_end|>"]


def test_a_system_prompt_leads_a_prompt_that_is_no_chat(project):
    records = [
        {"instruction": "Why?", "output": "So.", "system": "Be brief.", "history": "long ago"},
        {"instruction": "No?", "output": "No.", "label": False},
    ]
    (row,) = in_order(generative(project, records, kind="instruction", prompt="plain"))
    assert (text_of(row), project.rejects()) == ("Be brief.\n\nWhy?\nSo.<|im_end|>", [(2, "do_not_train")])


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("[{'from': 'human', 'value': '} {'} {'from': 'gpt', 'value': 'b'}]", chat("} {", "b")),
        (
            json.dumps([ASKED, {"role": "assistant", "content": [{"type": "text", "value": "b"}], "tool_calls": ""}]),
            [ASKED, {"role": "assistant", "content": "b"}],
        ),
        (json.dumps([{"role": "tool", "content": []}, ANSWERED]), [{"role": "tool", "content": "[]"}, ANSWERED]),
        (
            json.dumps([{"role": "tool", "content": [{"type": "text", "id": 7}]}, ANSWERED]),
            [{"role": "tool", "content": '[{"type":"text","id":7}]'}, ANSWERED],
        ),
    ],
)
def test_odd_cells_lose_nothing(cell, expected):
    assert read_conversation(cell) == expected


def test_stripping_html_leaves_reasoning_as_reasoning(project):
    generative(project, [{"messages": chat("a", "<think><b>Hm</b></think>So")}], kind="chat")
    assert list(map(trained, in_order(project.set(clean={"html": True})))) == [["<think>Hm</think>So<|im_end|>"]]


def test_indentation_gets_a_line_of_its_own_after_an_open_prompt(project):
    generative(
        project, [{"instruction": "def f():\n", "output": "    return 1"}], kind="instruction", template="{instruction}"
    )
    assert text_of(*in_order(project)) == "def f():\n    return 1<|im_end|>"


@pytest.mark.parametrize(
    ("record", "task"),
    [
        ({"prompt": [ASKED], "completion": [ANSWERED]}, {"kind": "chat"}),
        ({"instruction": "c", "output": "d", "history": [["a", "b"]]}, {"kind": "instruction", "prompt": "chat"}),
    ],
)
def test_init_knows_these_forms(project, record, task):
    drafted = yaml.safe_load(
        project.write("a.jsonl", [record] * 3)
        .command("init", project.raw, cwd=project.folder)
        .stdout.partition("\nclean")[0]
        .partition("\ntokenizer")[0]
    )
    assert drafted["task"].items() >= task.items()
    assert "messages" not in drafted["task"]
