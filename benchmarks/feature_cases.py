"""Every feature as a spec, and the ways in which its input is saved."""

import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

Files = Iterator[tuple[str, Any]]
Saver = Callable[[bytes], Files]
"""From one JSONL file of `text` and `label` to the files that stand for it, by name."""


def table_of(lines: bytes) -> pa.Table:
    return pa.json.read_json(pa.BufferReader(lines))


def written(write: Callable[[pa.NativeFile], object]) -> pa.Buffer:
    write(sink := pa.BufferOutputStream())
    return sink.getvalue()


def delimited(lines: bytes, delimiter: str = ",") -> pa.Buffer:
    return written(lambda sink: pa.csv.write_csv(table_of(lines), sink, pa.csv.WriteOptions(delimiter=delimiter)))


def plain(lines: bytes) -> bytes:
    return "\n".join(table_of(lines)["text"].drop_null().to_pylist()).encode()


def small_files(lines: bytes) -> Files:
    return ((f"{n:06}.jsonl", part[0]) for n, part in enumerate(re.finditer(rb"(?s).{1,20000}[^\n]*\n?", lines)))


def reshaped(shape: Callable[[str, str, str], dict[str, Any]]) -> Saver:
    """Every two rows become one, made of their texts and a label."""

    def save(lines: bytes) -> Files:
        rows = table_of(lines).drop_null()
        texts, labels = rows["text"].to_pylist(), rows["label"].to_pylist()
        records = map(shape, texts[::2], texts[1::2], labels, strict=False)
        yield "part.jsonl", b"\n".join(orjson.dumps(record).decode().encode() for record in records)

    return save


def dirty(first: str, second: str, label: str) -> dict[str, Any]:
    """One row in three has something for one of the rules to mend."""
    faults = ["<p>A &amp; B</p>", "cafÃ©", "a\x07b", "ﬁn", "a \t b", "me@example.com", "+1 202 555 0142", "10.0.0.1"]
    number = zlib.crc32(first.encode())
    fault = faults[number % 8] if number % 3 == 0 else "-"
    return {"text": f"{first} {fault} {second}", "label": label, "user": number % 100_000}


def chat(first: str, second: str, _: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": first}, {"role": "assistant", "content": second}]}


SAVERS: dict[str, Saver] = {
    "jsonl": lambda lines: iter([("part.jsonl", lines)]),
    "csv": lambda lines: iter([("part.csv", delimited(lines))]),
    "tsv": lambda lines: iter([("part.tsv", delimited(lines, "\t"))]),
    "array": lambda lines: iter([("part.json", b"[%s]" % lines.strip().replace(b"\n", b",\n"))]),
    "utf-16": lambda lines: iter([("part.jsonl", lines.decode().encode("utf-16"))]),
    "gzip": lambda lines: iter([("part.jsonl.gz", zlib.compress(lines, 1, 31))]),
    "zstd": lambda lines: iter([("part.jsonl.zst", pa.compress(lines, "zstd"))]),
    "parquet": lambda lines: iter([("part.parquet", written(lambda to: pa.parquet.write_table(table_of(lines), to)))]),
    "plain": lambda lines: iter([("part.txt", plain(lines))]),
    "small": small_files,
    "pairs": reshaped(lambda a, b, label: {"instruction": a, "output": b, "label": label, "tags": [label, len(a) % 7]}),
    "chats": reshaped(chat),
    "dirty": reshaped(dirty),
}
ONE_FILE = "one"
"""In place of a saver: all the JSONL files joined."""


class Case(NamedTuple):
    input: str = "jsonl"
    spec: dict[str, dict[str, Any]] = {}
    """What differs from a classification with default settings."""


def rule(**settings: Any) -> Case:
    return Case("dirty", {"clean": settings})


def generative(kind: str, saver: str, **tokenizer: Any) -> Case:
    model = {"name": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_length": 2048}
    return Case(saver, {"task": {"kind": kind}, "tokenizer": model | tokenizer})


CASES = {
    "classification": Case(),
    "pairs": Case("pairs", {"task": {"text": ["instruction", "output"]}}),
    "multi-label": Case("pairs", {"task": {"text": ["instruction", "output"], "label": "tags", "multi_label": True}}),
    "instruction": generative("instruction", "pairs"),
    "instruction, packed": generative("instruction", "pairs", pack=True),
    "chat": generative("chat", "chats"),
    "text": generative("text", "jsonl"),
    "text, packed": generative("text", "jsonl", pack=True),
    **{name: Case(name) for name in ("csv", "tsv", "gzip", "zstd", "parquet")},
    "json array": Case("array"),
    "utf-16": Case("utf-16", {"source": {"encoding": "utf-16"}}),
    "plain text": generative("text", "plain", pack=True),
    "files of 20 kB": Case("small"),
    "one file": Case(ONE_FILE),
    "arrow shards": Case(spec={"output": {"format": "arrow"}}),
    "bpe": Case(spec={"tokenizer": {"name": "FacebookAI/roberta-base"}}),
    "unigram": Case(spec={"tokenizer": {"name": "FacebookAI/xlm-roberta-base"}}),
    "no rule": rule(),
    **{name: rule(**{name: True}) for name in ("mojibake", "html", "control_characters", "whitespace")},
    "unicode": rule(unicode="NFKC"),
    "redact": rule(redact=["email", "phone", "ip", "card"]),
    "bounds": rule(min_chars=20, max_chars=900, min_words=5, max_words=200),
    "patterns": rule(keep_pattern="[a-z]{3}|[^ -~]", drop_pattern=r"(?i)\bunsubscribe\b"),
    "languages": rule(languages=["en", "ru", "zh"]),
    "hooks": rule(
        hooks={"map": "feature_hooks:sign", "filter": "feature_hooks:is_short", "folder": str(Path(__file__).parent)}
    ),
    "dedupe: near": rule(dedupe="near"),
    "near_copies: keep": Case("dirty", {"split": {"near_copies": "keep"}}),
    "group_by": Case("dirty", {"split": {"group_by": "user"}}),
    "stratify": Case(ONE_FILE, {"split": {"stratify": True}}),
    "decontaminate": Case(
        "dirty",
        {"split": {"decontaminate": {"uri": str(Path(__file__).parents[1] / "include/sample/tickets/dt=2026-12-01")}}},
    ),
}
