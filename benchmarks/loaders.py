"""Rows a second from three loaders, over the same classification rows. Usage: loaders.py URI SCRATCH_FOLDER

Each shuffles, pads and makes tensors, in batches of 64. Needs `pip install litdata`.
"""

import sys
import time
from itertools import islice
from pathlib import Path

import litdata
import numpy as np
import torch
from datasets import load_from_disk
from litdata.streaming.cache import Cache
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from transformers import AutoTokenizer, DataCollatorWithPadding

import shardline


def pad(rows):
    ids = pad_sequence([torch.from_numpy(row["input_ids"].astype(np.int64)) for row in rows], batch_first=True)
    return {"input_ids": ids, "attention_mask": (ids != 0).long(), "labels": torch.tensor([r["labels"] for r in rows])}


def rows_a_second(loader) -> float:
    batches = iter(loader)
    next(batches)
    started = time.perf_counter()
    return sum(len(batch["labels"]) for batch in islice(batches, 1500)) / (time.perf_counter() - started)


def main(uri: str, scratch: Path) -> None:
    train = shardline.load(uri, split="train")
    train.save_to_disk(scratch / "datasets")
    writer = Cache(str(scratch / "litdata"), chunk_bytes="64MB")
    for number, row in enumerate(train.with_format("numpy")):
        writer[number] = {"input_ids": row["input_ids"].astype(np.int32), "labels": int(row["labels"])}
    writer.done()
    writer.merge()
    padding = DataCollatorWithPadding(
        AutoTokenizer.from_pretrained(shardline.open_version(uri).manifest.tokenizer.name)
    )
    for workers in (0, 2):
        streamed = litdata.StreamingDataset(str(scratch / "litdata"), shuffle=True)
        loaders = {
            "shardline": shardline.Loader(uri, batch_size=64, workers=workers),
            "DataLoader": DataLoader(
                load_from_disk(scratch / "datasets"), 64, True, num_workers=workers, collate_fn=padding
            ),
            "litdata": litdata.StreamingDataLoader(streamed, batch_size=64, num_workers=workers, collate_fn=pad),
        }
        print(f"{workers} workers:", *(f"{name} {rows_a_second(loader):,.0f}" for name, loader in loaders.items()))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
