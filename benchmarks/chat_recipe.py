"""The usual way to tokenize chats: `datasets.map` over `apply_chat_template`. Usage: chat_recipe.py CORPUS OUT

It is spared deduplication, splits and loss masks.
"""

import os
import sys
from pathlib import Path

from datasets import load_dataset
from transformers import AutoTokenizer

if __name__ == "__main__":
    corpus, out = map(Path, sys.argv[1:])
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    chats = load_dataset("json", data_files=list(map(str, corpus.rglob("*.jsonl"))), cache_dir=str(out / "cache"))
    chats.map(
        lambda batch: tokenizer.apply_chat_template(batch["messages"]),
        batched=True,
        num_proc=os.cpu_count(),
        remove_columns="messages",
    ).save_to_disk(out / "dataset")
