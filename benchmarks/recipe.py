"""The usual way to build a classification set: pandas, then `datasets.map`. Usage: recipe.py CORPUS OUT"""

import json
import os
import sys
from pathlib import Path

import pandas as pd
from datasets import Dataset
from transformers import AutoTokenizer


def main(corpus: Path, out: Path) -> None:
    parts = sorted(corpus.glob("dt=*/*"))
    rows = pd.concat(pd.read_json(part, lines=True) if part.suffix == ".jsonl" else pd.read_csv(part) for part in parts)
    rows = rows.dropna(subset=["text", "label"]).query("text.str.len() >= 10").drop_duplicates("text")
    rows = pd.DataFrame({"text": rows["text"], "labels": rows["label"].astype("category").cat.codes})

    splits = Dataset.from_pandas(rows, preserve_index=False).train_test_split(0.2, seed=42)
    splits["validation"], splits["test"] = splits["test"].train_test_split(0.5, seed=42).values()
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
    splits = splits.map(
        lambda texts: tokenizer(texts, truncation=True, max_length=128),
        input_columns="text",
        remove_columns="text",
        batched=True,
        num_proc=os.cpu_count(),
    )
    splits.save_to_disk(out)
    counts = splits["train"].with_format("pandas")["labels"].value_counts().sort_index()
    (out / "class_weights.json").write_text(json.dumps(list(counts.mean() / counts)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
