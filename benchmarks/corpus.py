"""Writes daily folders of labelled rows, made of random sentences from a text, and a spec that builds them.

Typos keep the vocabulary growing, as it does in real text. Some rows repeat an earlier one, and some lack a label.
"""

import argparse
import csv
import json
import random
import re
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from pydoc_data.topics import topics

CLASSES = ["common"] * 12 + ["usual"] * 5 + ["occasional"] * 2 + ["rare"]


def make_rows(text: str, most_sentences: int, seed: int) -> Iterator[dict[str, str | None]]:
    rng = random.Random(seed)
    sentences = [" ".join(found.split()) for found in re.findall(r"[^.!?。]{15,400}[.!?。]", text)]
    recent: list[dict[str, str | None]] = []
    while True:
        if recent and rng.random() < 0.03:
            yield rng.choice(recent)
            continue
        letters = list(" ".join(rng.choices(sentences, k=rng.randint(1, most_sentences))))
        for _ in range(1 + len(letters) // 250):
            letters[rng.randrange(len(letters))] = rng.choice(letters)
        row = {"text": "".join(letters), "label": rng.choice(CLASSES) if rng.random() > 0.005 else None}
        recent = [*recent[-99:], row]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--text", type=Path, help="where to take sentences from (default: Python's own manual)")
    parser.add_argument("--mb", type=float, default=500)
    parser.add_argument("--days", type=int, default=10)
    parser.add_argument("--sentences", type=int, default=5, help="the most in one row")
    parser.add_argument("--format", choices=["jsonl", "csv"], default="jsonl")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    text = arguments.text.read_text(encoding="utf-8") if arguments.text else " ".join(topics.values())
    rows = make_rows(text, arguments.sentences, arguments.seed)
    for number in range(arguments.days):
        path = arguments.folder / f"dt={date(2026, 1, 1) + timedelta(number)}" / f"part-0.{arguments.format}"
        path.parent.mkdir(parents=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, ["text", "label"])
            size = table.writeheader() if arguments.format == "csv" else 0
            while size < arguments.mb * 1e6 / arguments.days:
                row = next(rows)
                line = json.dumps(row, ensure_ascii=False) + "\n"
                size += table.writerow(row) if arguments.format == "csv" else file.write(line)
    spec = {
        "name": "benchmark",
        "source": {"uri": "dt={date}/"},
        "task": {"kind": "classification"},
        "clean": {"min_chars": 10},
        "split": {"near_copies": "keep"},
        "tokenizer": {"name": "distilbert/distilbert-base-uncased", "max_length": 128},
        "output": {"uri": "out", "format": "arrow"},
    }
    (arguments.folder / "spec.yaml").write_text(json.dumps(spec, indent=2))


if __name__ == "__main__":
    main()
