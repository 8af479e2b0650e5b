"""Times `tokenizers`, tokie and gigatoken as tokenizing.py times one core: from a cold cache, Arrow in, Arrow out.

    taskset -c 0 python benchmarks/other_tokenizers.py CORPUS tokenizer.json [...]

Needs `pip install "tokie>=0.3" gigatoken awkward`. Loading the tokenizer is not timed.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.json


def with_tokenizers(path: str):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(path)
    return lambda texts: pa.array([each.ids for each in tokenizer.encode_batch_fast(texts.to_pylist())])


def with_tokie(path: str):
    import tokie

    def encode(texts: pa.Array) -> pa.Array:
        ids, ends = tokenizer.batch(texts.to_pylist())
        return pa.ListArray.from_arrays(np.insert(ends.astype(np.int32), 0, 0), ids)

    tokenizer = tokie.Tokenizer.from_json(path)
    return encode


def with_gigatoken(path: str):
    import awkward
    import gigatoken

    tokenizer = gigatoken.Tokenizer.from_json(Path(path).read_text(encoding="utf-8"))
    return lambda texts: awkward.to_arrow(tokenizer.encode_batch(texts.to_pylist()))


def main(corpus: str, *paths: str) -> None:
    tables = (pa.json.read_json(file) for file in sorted(Path(corpus).rglob("*.jsonl"))[:3])
    texts = pa.concat_arrays([table["text"].drop_null().combine_chunks() for table in tables])
    for path in paths:
        for load, part in ((with_tokenizers, texts[: len(texts) // 50]), (with_tokie, texts), (with_gigatoken, texts)):
            speeds = []
            try:
                for _ in range(3):
                    encode, started = load(path), time.perf_counter()
                    for start in range(0, len(part), 50_000):
                        encode(part[start : start + 50_000])
                    speeds.append((part.nbytes - 4 * len(part)) / (time.perf_counter() - started) / 1e6)
                print(f"{Path(path).name}, {load.__name__}: {statistics.median(speeds):.1f} MB/s")
            except Exception as error:
                print(f"{Path(path).name}, {load.__name__}: {str(error)[:100]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
