"""Every chat template that `trl` ships, held to what `transformers` renders and to the template's own markers."""

import json
import re
from datetime import datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from shardline.formats.json_text import json_column
from shardline.kinds.chat.columns import Chats
from shardline.kinds.chat.conversations import read_conversation
from shardline.kinds.chat.rendering import Renderer
from shardline.reasons import Reason

PATHS = sorted(Path(find_spec("trl").origin).with_name("chat_templates").glob("*.jinja"))
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
MARKERS = re.compile(r"\{%(-?)\s*(end)?generation\s*(-?)%\}")
ENDS_IN_A_TOKEN = re.compile(r"(<[^<>\s]+>)\s*\Z")


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(*numbers, form=dict, content=""):
    calls = [
        {
            "id": f"call0000{n}",
            "type": "function",
            "function": {"name": f"tool{n}", "arguments": form({"town": f"SaidTown{n}", "days": 7040 + n})},
        }
        for n in numbers
    ]
    return said("assistant", content, tool_calls=calls)


def result(number):
    return said("tool", f"GivenResult{number}", tool_call_id=f"call0000{number}", name=f"tool{number}")


PARAMETERS = {"town": {"type": "string", "description": "A town"}, "days": {"type": "integer", "description": "Days"}}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": f"tool{n}",
            "description": f"GivenPurpose{n}",
            "parameters": {"type": "object", "properties": PARAMETERS, "required": ["town"]},
        },
    }
    for n in (1, 2)
]
ASKED, ANSWERED = said("user", "GivenQuestion"), said("assistant", "SaidAnswer")
AGAIN = said("user", "GivenAgain")

# Whatever starts with "Given" must be rendered and not trained, and whatever starts with "Said" must be trained.
CHATS = {
    "plain": ([ASKED, said("assistant", "SaidFirst"), AGAIN, ANSWERED], None),
    "system": ([said("system", "GivenRule"), ASKED, ANSWERED], None),
    "developer": ([said("developer", "GivenRule"), ASKED, ANSWERED], None),
    "untrained turn": ([ASKED, said("assistant", "GivenWrong", weight=0), AGAIN, ANSWERED], None),
    "tool": ([ASKED, calling(1), result(1), ANSWERED], TOOLS),
    "tool, undefined": ([ASKED, calling(1), result(1), ANSWERED], None),
    "tool, as a string": ([ASKED, calling(1, form=json.dumps), result(1), ANSWERED], TOOLS),
    "tool, with text": ([ASKED, calling(1, content="SaidPlan"), result(1), ANSWERED], TOOLS),
    "tool, last": ([ASKED, calling(1)], TOOLS),
    "parallel calls": ([ASKED, calling(1, 2), result(1), result(2), ANSWERED], TOOLS),
    "parallel calls, undefined": ([ASKED, calling(1, 2), result(1), result(2), ANSWERED], None),
    "reasoning": ([ASKED, said("assistant", "<think>\nSaidThought\n</think>\n\nSaidAnswer")], None),
    "reasoning, by key": ([ASKED, ANSWERED | {"reasoning_content": "SaidThought"}], None),
    "reasoning, on a call": ([ASKED, calling(1) | {"reasoning_content": "SaidThought"}], TOOLS),
    "a switch": ([said("system", "GivenRule /no_think"), said("user", "GivenQuestion /nothink"), ANSWERED], None),
    "only a switch": ([said("system", "/think"), ASKED, ANSWERED], None),
    "a mention of the tag": ([ASKED, said("assistant", "SaidFirst, </think> SaidNext"), AGAIN, ANSWERED], None),
    "part of a turn": ([ASKED, said("assistant", [{"text": "GivenWrong ", "weight": 0}, "SaidAnswer"])], None),
    "reasoning, earlier": ([ASKED, said("assistant", "SaidFirst", thinking="Hm"), AGAIN, ANSWERED], None),
}


@pytest.fixture(autouse=True)
def _the_same_day(monkeypatch):
    clock = SimpleNamespace(now=lambda: datetime(2024, 7, 26))
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)


def as_transformers_renders(source, messages, tools):
    try:
        return render_jinja_template([messages], tools, chat_template=source, **TOKENS)[0][0]
    except Exception:
        return ""


def parts_of(renderer, messages, tools):
    return renderer.parts(read_conversation(json.dumps(messages)), tools)


@cache
def renderer_of(source):
    return Renderer(source, TOKENS, list(TOKENS.values()), last_only=False)


def test_there_are_many():
    assert len(PATHS) > 100


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_no_chat_is_silently_wrong_or_set_aside_for_nothing(path):
    renderer = renderer_of(source := path.read_text(encoding="utf-8"))
    for name, (messages, tools) in CHATS.items():
        needles = re.findall(r"(?:Given|Said)\w+|704\d", json.dumps([messages, tools]))
        theirs, parts = as_transformers_renders(source, messages, tools), parts_of(renderer, messages, tools)
        assert theirs or name != "plain" or re.match("idefics|llava|smolvlm", path.stem)  # these want content as parts
        is_whole = all(needle in theirs for needle in needles) and '\\"town' not in theirs
        if isinstance(parts, Reason):
            assert not is_whole, f"{name}: {parts}"
            continue
        text, trained = "".join(parts), "".join(parts[1::2])
        for needle in needles:
            assert needle in text, name
            assert (needle in trained) != needle.startswith("Given"), f"{name}: {parts}"
        assert '\\"town' not in text, name
        assert "endgeneration" in source or "assistant\n" not in trained, f"{name}: {parts}"
        ending = [answer for answer, after in zip(parts[1::2], [*parts[2:-1:2], "end"], strict=True) if after]
        ending = ending[-1:] if name == "part of a turn" else ending
        assert all(map(ENDS_IN_A_TOKEN.search, ending)), f"{name}: {parts}"
        if is_whole and name not in ("tool, as a string", "part of a turn", "reasoning", "reasoning, earlier"):
            assert text.startswith(theirs), name
            assert text == theirs or ENDS_IN_A_TOKEN.fullmatch(text[len(theirs) :]), name


@pytest.mark.parametrize(
    "path", [path for path in PATHS if path.stem.endswith("_training")], ids=lambda path: path.stem
)
def test_answers_end_where_a_templates_own_markers_end_them(path):
    source = path.read_text(encoding="utf-8")
    marked, unmarked = renderer_of(source), renderer_of(MARKERS.sub(r"{%\1 \2with \3%}", source))
    for name in ("plain", "tool", "tool, undefined", "parallel calls", "reasoning"):
        by_markers, by_search = (parts_of(each, *CHATS[name]) for each in (marked, unmarked))
        if isinstance(by_markers, Reason):
            assert by_search is by_markers
        else:
            stops = [[ENDS_IN_A_TOKEN.search(answer)[1] for answer in each[1::2]] for each in (by_markers, by_search)]
            assert stops[0] == stops[1], name


@pytest.mark.parametrize("path", PATHS[::4], ids=lambda path: path.stem)
def test_reasoning_that_is_marked_as_untrained_stays_so(path):
    parts = [{"text": "<think>\nHm\n</think>\n\nGivenWrong ", "train": False}, "SaidAnswer"]
    messages = [ASKED, said("assistant", parts), AGAIN, said("assistant", parts)]
    if (
        found := parts_of(renderer_of(path.read_text(encoding="utf-8")), messages, None)
    ) is not Reason.REASONING_LEFT_OUT:
        trained = "".join(found[1::2])
        assert (
            trained.count("SaidAnswer"),
            re.search("Hm|GivenWrong", trained),
            "".join(found).count("GivenWrong"),
        ) == (2, None, 2)
        assert "\ufdd2" not in "".join(found)


def test_outlines_give_what_transformers_renders():
    contents = [
        "Plain",
        'A "b"\n\\ {c}',
        "<tool_response>x</tool_response>",
        "/no_think",
        "a</think>b",
        "  two",
        "é\r\nß",
    ]
    casts = [["user", "assistant"], ["system", "user", "assistant", "user", "assistant"]]
    chats = [[said(role, each) for role in roles] for roles in casts for each in contents]
    columns, proven = Chats.of(json_column(chats)), 0
    for source in (path.read_text(encoding="utf-8") for path in PATHS[::7]):
        renderer = renderer_of(source)
        found = renderer.outlined(columns, np.ones(len(chats), bool)).to_pylist()
        proven += found[0] is not None
        for chat, parts in zip(chats, found, strict=True):
            if parts is not None:
                assert parts == renderer.parts(chat, None)
                assert "".join(parts).startswith(
                    as_transformers_renders(source, chat, None) if renderer.takes_texts else ""
                )
    assert proven > 0.7 * len(PATHS[::7])
