import json
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shardline.cleaning.redaction import redact, redact_text
from shardline.errors import InputError, SpecError
from shardline.storage.arrow_files import decode_table
from tests.support.project import as_jsonl, make_rows

EVERYTHING = ["email", "phone", "ip", "card"]


def build_texts(project, texts, **clean):
    project.write("a.jsonl", [{"text": text, "label": "x"} for text in texts])
    return project.set(clean=clean, split={"ratios": {"train": 1}}).build()


@pytest.mark.parametrize(
    ("rule", "before", "after", "untouched"),
    [
        ({"unicode": "NFKC"}, "ﬁ cafe\u0301", "fi café", "naïve"),
        ({"whitespace": True}, "a \t b\u00a0c\nd", "a b c d", "a b"),
        ({"control_characters": True}, "\x1b[31ma\x00b\u200b\x1b[0m", "ab", "a\tb 👨\u200d🎨"),
        ({"html": True}, '<p a="1>2">a&amp;<b>b</b><br/>c</p><script>x</script>', "a&b\nc", "x<y and z>w &copy=1"),
        ({"mojibake": True}, "cafÃ© doesnâ€™t", "café doesn’t", "Привет café"),
    ],
)
def test_rewriting_rules_count_what_they_change(project, rule, before, after, untouched):
    summary = build_texts(project, [before, untouched], **rule)
    assert (set(project.splits()), summary.rewritten) == ({after, untouched}, dict.fromkeys(rule, 1))


def test_by_default_text_is_only_trimmed(project):
    build_texts(project, [" \u00a0<b>ﬁ  cafÃ©</b>\x00\n"])
    assert list(project.splits()) == ["<b>ﬁ  cafÃ©</b>\x00"]


@pytest.mark.parametrize(
    ("rule", "kept", "dropped", "reason"),
    [
        ({"min_words": 3}, "one two\nthree", "one   two", "too_short"),
        ({"max_words": 1}, "one", "one two", "too_long"),
        ({"keep_pattern": r"\bслово\b"}, "это слово", "словом", "keep_pattern"),
        ({"drop_pattern": r"(?i)buy(?! nothing)"}, "buy nothing", "BUY now", "drop_pattern"),
        ({"languages": "en"}, "My parcel has not arrived yet", "Mein Paket ist noch nicht angekommen", "language"),
    ],
)
def test_filters(project, rule, kept, dropped, reason):
    build_texts(project, [kept, dropped], **rule)
    assert (list(project.splits()), project.rejects()) == ([kept], [(2, reason)])


@pytest.mark.parametrize(
    ("mark", "values"),
    [
        ("[EMAIL]", ["a.b+c@mail.example.org", "josé@example.com", "o'x@example.com"]),
        (
            "[PHONE]",
            [
                "+44 20 7946 0958",
                "(202) 555-0143",
                "202.555.0143",
                "2025550143",
                "020 7946 0958",
                "+12025550143",
                "(202) 555 - 0143",
                "+49 30 / 1234567",
            ],
        ),
        ("[IP]", ["192.0.2.17", "2001:db8::8a2e:370:7334", "::ffff:192.0.2.1"]),
        ("[CARD]", ["4111 1111 1111 1111", "5500-0000-0000-0004", "378282246310005", "4111 - 1111  1111\n1111"]),
    ],
)
def test_redaction(mark, values):
    for setting in ("{}", "at {}, ok", "见{}。", "it is {}."):
        texts = pa.array([setting.format(value) for value in values], pa.large_string())
        assert redact(texts, EVERYTHING).to_pylist() == [setting.format(mark)] * len(values)


def test_redaction_leaves_other_numbers():
    texts = ["on 2026-01-02 at 10:30:15", "01.02.2026", "v1.2.3 x[::2]", "1,234,567.89", "order 1234 5678 9012 3456"]
    assert redact(pa.array(texts), EVERYTHING).to_pylist() == texts
    assert redact(pa.array(["4111 1111 1111 1111 123"]), EVERYTHING).to_pylist() == ["[CARD] 123"]


def test_a_redacted_value_is_nowhere_in_the_dataset_or_the_log(project):
    secret = "hidden.person@example.com"
    rows = [row | {"note": {"to": secret}, "user": f"{n}{secret}"} for n, row in enumerate(make_rows(100))]
    rows += [rows[0] | {"text": f"write to {secret.replace('@', '&#64;')}"}] * 2 + [
        rows[0] | {"text": secret, "label": None}
    ]
    project.write("a.jsonl", as_jsonl(rows).replace("@", "\\u0040", 1) + f'{{"text": "cut {secret[:-4]}\n')
    project.set(
        clean={"redact": EVERYTHING, "html": True}, split={"group_by": "user"}, output={"keep": ["text", "note"]}
    )
    done = project.command("build", project.spec_path())
    assert "write to [EMAIL]" in project.splits()
    assert json.loads(project.rows()[0]["note"]) == {"to": "[EMAIL]"}
    assert len(project.rejects()) == 3
    assert "hidden" not in done.stdout + done.stderr
    for path in filter(Path.is_file, Path(project.out).rglob("*")):
        stored = (
            str(decode_table(path.read_bytes()).to_pylist()).encode()
            if path.suffix == ".parquet"
            else path.read_bytes()
        )
        assert b"hidden.person" not in stored, path
    with pytest.raises(InputError, match=r"Found: '\[EMAIL\]'"):
        project.write("b.csv", f"{secret},x\n").build()


def test_hooks_map_and_filter_and_an_edit_rebuilds(project):
    project.write("a.jsonl", [{"text": text, "label": "x"} for text in ("one", "two", "skip")])
    (project.folder / "marks.py").write_text("MARK = '!'")
    (project.folder / "own_hooks.py").write_text(
        "from marks import MARK\n"
        "def mark(rows): return rows.assign(text=rows.text + MARK)\n"
        "def wanted(rows): return ~rows.text.str.startswith('skip')\n"
    )
    project.set(
        clean={"hooks": {"map": "own_hooks:mark", "filter": "own_hooks:wanted"}}, split={"ratios": {"train": 1}}
    )
    assert project.build().rewritten == {"own_hooks:mark": 3}
    assert (set(project.splits()), project.rejects()) == ({"one!", "two!"}, [(3, "filter_hook")])
    assert project.build().units.built == 0
    (project.folder / "marks.py").write_text("MARK = '?'")
    project.build()
    assert set(project.splits()) == {"one?", "two?"}


@pytest.mark.parametrize(
    ("hooks", "words"),
    [
        ({"map": "faulty:drops"}, "To drop rows, use a filter"),
        ({"filter": "faulty:drops"}, "one boolean for each row"),
        ({"map": "faulty:fails"}, r"faulty\.py, line 2: KeyError"),
        ({"map": "faulty:absent"}, "cannot load faulty:absent"),
        ({"map": "absent:f"}, "cannot find the module"),
    ],
)
def test_a_faulty_hook_is_named(project, hooks, words):
    project.write("a.csv", make_rows(9))
    (project.folder / "faulty.py").write_text("def drops(rows): return rows[1:]\ndef fails(rows): return rows['no']\n")
    with pytest.raises(SpecError, match=words):
        project.set(clean={"hooks": hooks}).build()


@given(st.lists(st.sampled_from([*"0123456789" * 2, *"()+-/.:@ \tab", " - ", ") / (", "::", "٣", "x.de"]), max_size=40))
@example(list("Tel. +49 (30) - (12) - 3456"))
@example(list("Tel. (0221) / 456789"))
@example(list("4111\t1111\n1111\t1111"))
@example(list("Use:\n@app.route"))
def test_neither_the_quick_tests_nor_json_hide_anything_from_redaction(parts):
    text = "".join(parts)
    cells = [text, json.dumps([text]), json.dumps({"a": json.dumps([text], ensure_ascii=False)}, ensure_ascii=False)]
    plain, listed, nested = redact(pa.array(cells), EVERYTHING).to_pylist()
    assert [plain] == json.loads(listed) == json.loads(json.loads(nested)["a"]) == [redact_text(text, EVERYTHING)]


def test_redacted_json_keeps_repeated_keys_and_long_numbers_valid():
    cell = '{"a": "me@example.com", "a": 4111111111111111, "b": [1e5, "\\ud800 me\\u0040example.com"]}'
    assert redact(pa.array([cell]), EVERYTHING).to_pylist() == [
        '{"a": "[EMAIL]", "a": "[CARD]", "b": [1e5, "\\ud800 [EMAIL]"]}'
    ]


@pytest.mark.parametrize("source", ["import sys\ndef leave(rows):\n    sys.exit()\n", "import sys\nsys.exit(0)\n"])
def test_a_hook_that_exits_fails_the_build(project, source):
    (project.folder / "leaving.py").write_text(source, encoding="utf-8")
    with pytest.raises(SpecError, match=r"leaving:leave.*SystemExit"):
        build_texts(project, ["one"], hooks={"map": "leaving:leave"})
