"""Chats as columns, held to the same chats as Python objects."""

import json
import random

import numpy as np
import orjson
import pyarrow as pa
import pytest

from shardline.cleaning.searching import contain_any
from shardline.formats.json_text import json_column, json_escaped
from shardline.kinds.chat.columns import Chats
from shardline.kinds.chat.conversations import read_conversation
from shardline.kinds.chat.rendering import Renderer
from shardline.kinds.chat.rendering.outlines import slotted
from shardline.kinds.chat.rendering.watching import WatchedTemplate
from tests.fuzz.inputs import text


def any_chat(rng):
    def message():
        keys = rng.choices([("role", "content"), ("from", "value"), ("role", "value")], [10, 5, 1])[0]
        role = rng.choices(["user", "assistant", "gpt", "system", "developer", "User", "tool"], [9, 9, 3, 2, 1, 1, 1])
        members = list(zip(keys, (*role, rng.choices([text(rng, 6), None, 7], [40, 1, 1])[0]), strict=True))
        members += rng.choices([[], [("weight", 0)], [("value", "x")], [("extra", {"role": ["]}"]})]], [30, 1, 1, 1])[0]
        return dict(rng.sample(members, len(members)))

    chat = [message() for _ in range(rng.randrange(6))]
    cell = json.dumps(chat, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
    at = rng.randrange(len(cell))
    damaged = [cell[:at], cell[:at] + cell[at + 1 :], cell[:at] + rng.choice('[]{},:"\\') + cell[at:], cell + "]", None]
    return rng.choice(damaged) if rng.random() < 0.3 else cell


def test_a_chat_is_sound_only_if_python_reads_the_same():
    rng = random.Random(0)
    cells = [any_chat(rng) for _ in range(4000)]
    chats, read = Chats.of(pa.array(cells, pa.large_string())).trimmed(), list(map(read_conversation, cells))
    assert 300 < chats.are_sound.sum() < 2000
    written = chats.as_json().to_pylist()
    for row in np.flatnonzero(chats.are_sound):
        assert written[row] == orjson.dumps(read[row]).decode()

    usable = [chat for chat in read if isinstance(chat, list)]
    stored = Chats.of(json_column(usable))
    assert stored.text().to_pylist() == ["\n".join(each["content"] for each in chat) for chat in usable]
    for chat, *prompts in zip(usable, *(column.to_pylist() for column in stored.prompts()), strict=True):
        first, *later = [each["content"] for each in chat if each["role"] == "user"] or [chat[0]["content"]]
        system = chat[0]["content"] if chat[0]["role"] in ("system", "developer") else ""
        assert prompts == [first, "".join(later[:1]), "\n".join(later[1:]), system]


def test_texts_are_escaped_as_orjson_does():
    texts = ["".join(map(chr, range(300))), None, "", "\x01" * 5000, 'a"\\']
    assert json_escaped(pa.array(texts)).to_pylist() == [each and orjson.dumps(each).decode()[1:-1] for each in texts]


def template(expression):
    return "{% for m in messages %}<{{ m.role }}>" + expression + "</s>{% endfor %}"


@pytest.mark.parametrize(
    ("expression", "searches"),
    [
        ("{{ m.content }}", set()),
        ("{{ m.content if m.content | trim | length > 0 and '<a>' in '<a>' + m.content }}", set()),
        (
            "{% if m.content is string and m['content'] != '' and 'x' not in m %}{{ m.content | trim }}{% endif %}",
            set(),
        ),
        ("{{ m.content.split('</think>')[-1].lstrip('\\n') }}", {"</think>"}),
        ("{{ 'No' if 'a' in m.content or m.content.startswith(('b', 'c')) else m.content }}", {"a", "b", "c"}),
        ("{{ m.content | replace('d', 'e') if 'f' != m.content }}", {"d", "f"}),
        ("{% set _ = messages | selectattr('content', 'eq', 'g') | list %}{{ m.content }}", {"g"}),
        *(
            (f"{{{{ {expression} }}}}", None)
            for expression in (
                "m.content[:500]",
                "m.content[0] and m.content",
                "m.content | length < 500 and m.content",
                "m.content | length == 500 or m.content",
                "(m.content | length) ~ m.content",
                "m.content | upper",
                "m.content.lower()",
                "m.content.format()",
                "m.content | tojson",
                "m | tojson",
                "m",
                "(m ~ '') | length < 500 and m.content",
                "m.content.strip('.')",
                "m.content.split() | join(' ')",
                "m.content.replace('0', '0')",
                "'%.500s' % m.content",
                "'{:.500}'.format(m.content)",
                "m.content in 'yes, no' or m.content",
                "m.content in ['yes'] or m.content",
                "m.content > 'a' and m.content",
                "m == messages[0] and m.content or m.content",
                "'>a' in '>' + m.content or m.content",
                "{'a': 'b'}[m.content] or m.content",
                "{'a': 'b'}.get(m.content, m.content)",
                "loop.changed(m.content) and m.content",
                "messages | map(attribute='content') | unique | list | length and m.content",
                "messages | map(attribute='content') | map('length') | sum and m.content",
            )
        ),
        ("{% for each in m.content %}{{ each }}{% endfor %}", None),
        ("{% set text %}{{ m.content }}{% endset %}{{ text[:500] }}", None),
        ("{% macro same(text) %}{{ text }}{% endmacro %}{{ same(m.content) | truncate(500) }}", None),
        ("{% filter upper %}{{ m.content }}{% endfilter %}", None),
    ],
)
def test_what_a_template_does_with_contents_is_seen(expression, searches):
    watched = WatchedTemplate(template(expression), {})
    assert watched.searches(slotted(["user", "assistant"]), prompting=False) == searches


def test_only_chats_that_the_proof_covers_are_outlined():
    source = template("{{ m.content.replace('colour', 'color') | trim }}")
    answers = ["Red", "A colour", "    code", "", "{0} \ufdd30\ufdd3", "Unwanted"]
    chats = [[{"role": "user", "content": "Which?"}, {"role": "assistant", "content": each}] for each in answers]
    renderer = Renderer(source, {"eos_token": "</s>"}, ["</s>"], last_only=False)
    found = renderer.outlined(Chats.of(json_column(chats)), np.arange(6) < 5).to_pylist()
    assert found == [renderer.parts(chats[0], None), None, None, None, renderer.parts(chats[4], None), None]
    assert found[0] == ["<user>Which?</s><assistant>", "Red</s>", ""]


@pytest.mark.parametrize("wanted", [["<a>", "<|b|>", "\ufdd1"], ["<", "é"], list("abcdefghij")])
def test_texts_are_found_wherever_they_are(wanted):
    rng = random.Random(0)
    parts = [*wanted, "<", "a>", "<|", "\uff0c", " ", ""]
    texts = [None, *("".join(rng.choices(parts, k=rng.randrange(4))) for _ in range(500))]
    for start in (0, 7, 501):
        expected = [any(each in (text or "") for each in wanted) for text in texts[start:]]
        assert contain_any(pa.array(texts, pa.large_string())[start:], wanted).tolist() == expected
