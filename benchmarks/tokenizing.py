"""Checks the kernels against the reference, and times one core, all cores and any GPUs: Arrow in, Arrow out.

    python benchmarks/tokenizing.py CORPUS tokenizer.json [...]

CORPUS is a folder of JSONL files with a `text` field. Needs only NumPy, Numba, PyArrow and `tokenizers`.
The GPUs' times include the copies to and from them.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "include"))
os.environ.setdefault("MIMALLOC_PURGE_DELAY", "-1")  # as `tune_memory` does for builds, before PyArrow loads

import pyarrow as pa
import pyarrow.json

from shardline.tokenization.cpu import CpuEngine
from shardline.tokenization.encoder import Encoder
from shardline.tokenization.engines import gpu_count
from shardline.tokenization.reference import Framing, Reference, batches_of, row_bytes
from shardline.tokenization.tables import tables_for


def report(name: str, size: int, work: Callable[[], object], rounds: int) -> None:
    speeds = []
    for _ in range(rounds):
        started = time.perf_counter()
        work()
        speeds.append(size / (time.perf_counter() - started) / 1e6)
    print(f"  {name:22} {statistics.median(speeds):8,.0f} MB/s ({min(speeds):,.0f} to {max(speeds):,.0f})", flush=True)


def measure(path: Path, texts: pa.Table, max_length: int | None, cores: int, rounds: int) -> None:
    definition = path.read_text(encoding="utf-8")
    reference, tables = Reference(definition, Framing(max_length=max_length)), tables_for(definition, False)
    size = int(row_bytes(texts).sum())
    print(f"{path.name}: {size / 1e6:,.0f} MB in {len(texts):,} rows, max_length {max_length}")

    def from_cold(part: pa.Table) -> pa.Table:
        return Encoder(reference, CpuEngine(tables)).encode_unchecked(part)

    encoder = Encoder(reference, CpuEngine(tables))
    expected, sample = encoder.encode_unchecked(texts), batches_of(texts, 10 << 20)[0]
    if not expected[: len(sample)].equals(reference.encode(sample)):
        sys.exit("The CPU kernel differs from the reference.")
    print(f"  equal to the reference on {len(sample):,} rows; rows by engine: {dict(encoder.rows_by_engine)}")

    part = batches_of(texts, 128 << 20)[0]
    report("one core", int(row_bytes(part).sum()), lambda: from_cold(part), rounds)
    with ThreadPoolExecutor(cores) as pool:
        parts = batches_of(texts, size // cores + 16 * len(texts) // cores + 1024)
        report(f"{cores} cores", size, lambda: list(pool.map(from_cold, parts)), rounds)
    if gpus := gpu_count():
        from shardline.tokenization.gpu import GpuEngine

        started = time.perf_counter()
        on_gpu = Encoder(reference, GpuEngine(tables))
        first = on_gpu.encode_unchecked(texts)
        print(f"  first GPU pass, with start-up: {time.perf_counter() - started:.1f} s; {dict(on_gpu.rows_by_engine)}")
        if not first.equals(expected):
            sys.exit("The GPU differs from the CPU.")
        del first
        report(f"{gpus} GPU, one caller", size, lambda: on_gpu.encode_unchecked(texts), rounds)
        with ThreadPoolExecutor(cores) as pool:  # as in a build
            report(f"{gpus} GPU, {cores} callers", size, lambda: list(pool.map(on_gpu.encode_unchecked, parts)), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("tokenizers", type=Path, nargs="+")
    parser.add_argument("--max-length", type=int)
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    only_text = pa.json.ParseOptions(pa.schema({"text": pa.large_string()}), unexpected_field_behavior="ignore")
    files = sorted(arguments.corpus.rglob("*.jsonl"))
    texts = pa.concat_tables(pa.json.read_json(file, parse_options=only_text) for file in files)
    for path in arguments.tokenizers:
        measure(path, texts.drop_null().combine_chunks(), arguments.max_length, arguments.cores, arguments.rounds)


if __name__ == "__main__":
    main()
