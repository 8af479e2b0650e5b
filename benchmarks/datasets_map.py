"""Times `shardline.tokenize` against `datasets.map`, in turns, and checks that they give the same.

    python benchmarks/datasets_map.py CORPUS distilbert/distilbert-base-uncased openai-community/gpt2

CORPUS is a folder of JSONL files with a `text` field. Each timing is of the first call in a new process, on
memory-mapped data and a loaded tokenizer, with nothing in the cache of `datasets`. Processor time includes workers.
One untimed call fills the machine's cache first.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import xxhash


def read_corpus(corpus: Path, megabytes: float) -> pa.Table:
    only_text = pa.json.ParseOptions(pa.schema({"text": pa.string()}), unexpected_field_behavior="ignore")
    tables, wanted = [], megabytes * 1e6
    for file in sorted(corpus.rglob("*.jsonl")):
        table = pa.json.read_json(file, parse_options=only_text).drop_null()
        sizes = pc.binary_length(table["text"]).to_numpy().cumsum(dtype="int64")
        tables.append(table[: sizes.searchsorted(wanted)])
        if (wanted := wanted - sizes[-1]) <= 0:
            break
    return pa.concat_tables(tables)


def processor_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def digest_of(data: datasets.Dataset) -> str:
    digest = xxhash.xxh3_128(repr(data.features).encode())
    for batch in data.with_format("arrow").iter(10_000):
        for column in batch.drop_columns("text").columns:
            digest.update(pc.list_value_length(column).to_numpy())
            digest.update(pc.list_flatten(column).to_numpy())
    return digest.hexdigest()


def time_here(way: str, folder: str, name: str, num_proc: int | None, max_length: int | None) -> None:
    from transformers import AutoTokenizer

    data, tokenizer = datasets.load_from_disk(folder), AutoTokenizer.from_pretrained(name)
    started, used = time.perf_counter(), processor_seconds()
    if way == "map":
        result = data.map(
            lambda rows: tokenizer(rows["text"], truncation=True, max_length=max_length),
            batched=True,
            num_proc=num_proc,
        )
    else:
        import shardline

        result = shardline.tokenize(data, tokenizer, max_length=max_length, num_proc=num_proc)
    print(json.dumps([time.perf_counter() - started, processor_seconds() - used, digest_of(result)]))
    data.cleanup_cache_files()


def time_process(*job: object) -> tuple[float, float, str]:
    command = [sys.executable, __file__, "--job", json.dumps(job)]
    environment = os.environ | {"HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def compare(rounds: dict[str, int], *job: object) -> None:
    runs = {way: [] for way in rounds}
    for number in range(max(rounds.values())):
        for way in (way for way in rounds if number < rounds[way]):
            runs[way].append(time_process(way, *job))
    if len({digest for each in runs.values() for *_, digest in each}) > 1:
        sys.exit("The results differ.")
    ours = None
    for way, each in runs.items():
        if each:
            wall, processor = (statistics.median(run[place] for run in each) for place in (0, 1))
            ours = ours or (wall, processor)
            ratios = f"{wall / ours[0]:5.1f}x, {processor / ours[1]:5.1f}x"
            print(f"  {way:9} {wall:8.3f} s, {processor:8.3f} s of processor time  {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("tokenizers", nargs="+")
    parser.add_argument("--mb", type=float, default=500, help="of text")
    parser.add_argument("--num-proc", type=int, default=os.process_cpu_count())
    parser.add_argument("--max-length", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--map-rounds", type=int, default=1, help="on the large data, where each takes minutes")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        table = read_corpus(arguments.corpus, arguments.mb)
        size = f"{pc.sum(pc.binary_length(table['text'])).as_py() / 1e6:,.0f} MB in {len(table):,} rows"
        datasets.disable_progress_bars()
        for name, rows in {"small": table[:100], "large": table}.items():
            datasets.Dataset(rows, fingerprint=name).save_to_disk(f"{scratch}/{name}")
        del table, rows
        for name in arguments.tokenizers:
            large = f"{scratch}/large", name, arguments.num_proc, arguments.max_length
            time_process("tokenize", *large)
            print(f"{name}: {size}, num_proc {arguments.num_proc}")
            compare({"tokenize": arguments.rounds, "map": arguments.map_rounds}, *large)
            print(f"{name}: 100 rows")
            small = f"{scratch}/small", name, None, arguments.max_length
            compare({"tokenize": arguments.rounds, "map": arguments.rounds}, *small)


if __name__ == "__main__":
    time_here(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--job"] else main()
