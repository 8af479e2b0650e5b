"""Ray Data on one machine, written for speed. Usage: ray_data.py classify|pack CORPUS OUT

Both jobs drop missing, short and repeated texts, split 80/10/10 and write Parquet shards.
classify: DistilBERT ids cut at 128, and balanced class weights.
pack:     GPT-2 ids with an end token, in rows of 2,048.

Needs, in an environment of its own: ray[data] tokenizers polars. Ray's shuffle hashes faster with Polars there.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

# Before Ray reads them.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, or else 127.0.0.1 is swapped for an outward address
    "RAY_USAGE_STATS_ENABLED": "0",
    "TOKENIZERS_PARALLELISM": "false",  # Ray runs a task on each core
}

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import ray
from huggingface_hub import hf_hub_download
from pyarrow import csv
from tokenizers import Tokenizer

TOKENIZERS = {"classify": "distilbert/distilbert-base-uncased", "pack": "openai-community/gpt2"}
CORES = len(os.sched_getaffinity(0))
PARTITION_BYTES, TOKENIZED_AT_ONCE = 32 << 20, 1 << 18
MIN_CHARS, MAX_LENGTH, ROW_TOKENS = 10, 128, 2048
WHOLE_BLOCKS = {"batch_size": None, "batch_format": "pyarrow", "zero_copy_batch": True}


def usable(block: pa.Table, columns: list[str]) -> pa.Table:
    return block.select(columns).drop_null().filter(pc.utf8_length(pc.field("text")) >= MIN_CHARS)


def distinct_and_split(partition: pa.Table) -> pa.Table:
    """The shuffle has brought all the copies of a text into one partition."""
    tenth = pl.col("text").hash(42) % 10
    split = tenth.replace_strict({8: "validation", 9: "test"}, default="train")
    return pl.from_arrow(partition).unique("text").with_columns(split=split).to_arrow()


def train_counts(block: pa.Table) -> pa.Table:
    return pl.from_arrow(block).group_by("label").agg(rows=(pl.col("split") == "train").sum()).to_arrow()


def ids_of(texts: pa.ChunkedArray, tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    """All the ids end to end, and where each text's end."""
    at_once = 1 + TOKENIZED_AT_ONCE * len(texts) // max(texts.nbytes, 1)
    ids, lengths = [np.zeros(0, np.int32)], []
    for start in range(0, len(texts), at_once):
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts.slice(start, at_once).to_pylist())]
        ids.append(np.fromiter(chain.from_iterable(rows), np.int32))
        lengths += map(len, rows)
    return np.concatenate(ids), np.cumsum(lengths, dtype=np.int32)


def classified(block: pa.Table, definition: str, names: list[str]) -> pa.Table:
    tokenizer = Tokenizer.from_file(definition)
    tokenizer.enable_truncation(MAX_LENGTH)
    ids, ends = ids_of(block["text"], tokenizer)
    input_ids = pa.ListArray.from_arrays(np.insert(ends, 0, 0), ids)
    labels = pc.index_in(block["label"], pa.array(names))
    return pa.table({"input_ids": input_ids, "labels": labels, "split": block["split"]})


def packed(block: pa.Table, definition: str) -> Iterator[pa.Table]:
    tokenizer = Tokenizer.from_file(definition)
    for split in block["split"].unique():
        ids, ends = ids_of(block["text"].filter(pc.equal(block["split"], split)), tokenizer)
        ids = np.insert(ids, ends, tokenizer.token_to_id("<|endoftext|>"))
        rows = pa.ListArray.from_arrays(np.r_[: len(ids) : ROW_TOKENS, len(ids)].astype(np.int32), ids)
        yield pa.table({"input_ids": rows, "split": pa.repeat(split, len(rows))})


def build(job: str, parts: list[Path], definition: str, out: Path) -> None:
    read_csv = partial(ray.data.read_csv, convert_options=csv.ConvertOptions(strings_can_be_null=True))
    read = read_csv if parts[0].suffix == ".csv" else ray.data.read_json
    partitions = CORES * (1 + sum(part.stat().st_size for part in parts) // (CORES * PARTITION_BYTES))
    rows = (
        read(list(map(str, parts)), partitioning=None, override_num_blocks=len(parts))
        .map_batches(usable, fn_args=[["text", "label"] if job == "classify" else ["text"]], **WHOLE_BLOCKS)
        .repartition(partitions, keys=["text"])
        .map_batches(distinct_and_split, **WHOLE_BLOCKS)
    )
    if job == "classify":
        rows = rows.materialize()  # label ids need every label first
        counts = pl.DataFrame(rows.map_batches(train_counts, **WHOLE_BLOCKS).take_all()).group_by("label").sum()
        names, sizes = counts.sort("label")
        (out / "class_weights.json").write_text(json.dumps((sizes.mean() / sizes).to_list()))
        shards = rows.map_batches(classified, fn_args=[definition, names.to_list()], **WHOLE_BLOCKS)
    else:
        shards = rows.map_batches(packed, fn_args=[definition], **WHOLE_BLOCKS)
    shards.write_parquet(str(out), partition_cols=["split"])


def main(job: str, corpus: Path, out: Path) -> None:
    definition = hf_hub_download(TOKENIZERS[job], "tokenizer.json")
    out.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as home:
        # With no such file at home, Ray asks the clouds' metadata addresses where it runs, even with usage stats off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}", encoding="utf-8")
        os.environ["HOME"] = home
        with ray.init("local", num_cpus=CORES, num_gpus=0, include_dashboard=False, _node_ip_address="127.0.0.1"):
            ray.data.DataContext.get_current().enable_progress_bars = False
            build(job, sorted(corpus.glob("dt=*/*")), definition, out)


if __name__ == "__main__":
    main(sys.argv[1], *(Path(path).resolve() for path in sys.argv[2:]))
