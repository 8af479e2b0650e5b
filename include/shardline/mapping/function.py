"""`shardline.tokenize` is `Dataset.map`, whose cache file is written for it where that is faster.

So `map` itself gives the result its format, info and fingerprint, and does the work that no engine can.
"""

import hashlib
import os
import uuid
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import multiprocess
from datasets import Dataset, DatasetDict, is_caching_enabled
from datasets.fingerprint import get_temporary_cache_files_directory

from shardline.errors import InputError, SpecError
from shardline.machine import usable_cores
from shardline.mapping.rows import Rows
from shardline.mapping.tokenizer_call import TokenizerCall, behaviour_of, left_unchanged, load
from shardline.tokenization import engines

if TYPE_CHECKING:
    from shardline.mapping.cache_file import CacheFileWriter

_MOST_DEFAULT_THREADS = 8
"""One thread writes the file, and more than these would only wait for it."""


def tokenize[Data: (Dataset, DatasetDict)](
    data: Data,
    tokenizer: Any,
    text: str | Sequence[str] = "text",
    max_length: int | None = None,
    num_proc: int | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
) -> Data:
    """What `data.map(lambda rows: tokenizer(rows[text], truncation=True, max_length=max_length), batched=True)` gives.

    Args:
        data: A `Dataset` or a `DatasetDict`.
        tokenizer: A tokenizer of `transformers`, which is left unchanged, or the name or folder of one.
        text: A column, or two for pairs.
        max_length: By default, the tokenizer's `model_max_length`.
        num_proc: How many threads tokenize; by default one a core, up to 8. A tokenizer that works in Python gets
            as many processes instead, and by default none.
        device: `auto` takes the GPUs only for gigabytes of text.
    """
    columns = [text] if isinstance(text, str) else list(text)
    _check_arguments(columns, max_length, num_proc, device)
    splits = data if isinstance(data, DatasetDict) else {None: data}
    rows = {name: _rows_of(split, name, columns) for name, split in splits.items()}
    text_bytes = sum(int(each.text_bytes.sum()) for each in rows.values() if each)
    call = TokenizerCall(load(tokenizer), columns, max_length)
    with left_unchanged(call.tokenizer):
        mapper = _Mapper(call, device, text_bytes, num_proc)
        results = {name: mapper.map(split, rows[name]) for name, split in splits.items()}
    return DatasetDict(results) if isinstance(data, DatasetDict) else results[None]


def _check_arguments(columns: Sequence[str], max_length: int | None, num_proc: int | None, device: str) -> None:
    if len(columns) not in (1, 2):
        raise SpecError(f"text names {len(columns)} columns. Give one, or two for pairs.")
    for name, value in {"max_length": max_length, "num_proc": num_proc}.items():
        if value is not None and not (hasattr(value, "__index__") and value > 0):
            raise SpecError(f"{name} is {value!r}. Give a positive whole number, or None.")
    if device not in ("auto", "cpu", "cuda"):
        raise SpecError(f"device is {device!r}. Give auto, cpu or cuda.")


def _rows_of(data: object, split: object, columns: Sequence[str]) -> Rows | None:
    """None if a transform makes the texts as they are read."""
    if not isinstance(data, Dataset):
        raise InputError(
            f"Cannot tokenize {type(data).__name__}. Give a Dataset or a DatasetDict: load it without streaming, or "
            "make one with Dataset.from_generator, from_dict or from_pandas."
        )
    try:
        return None if data.format["type"] == "custom" else Rows(data, columns)
    except InputError as error:
        raise (error if split is None else InputError(f"{split}: {error}")) from None


class _Mapper:
    """What the splits of one call share."""

    def __init__(self, call: TokenizerCall, device: str, text_bytes: int, num_proc: int | None) -> None:
        self._call, self._device, self._text_bytes, self._num_proc = call, device, text_bytes, num_proc
        self._key, self._backend = behaviour_of(call)
        self._is_small = device != "cuda" and text_bytes < engines.KERNEL_WORTH_BYTES
        if device == "cuda" and not self._writer:
            raise SpecError("device is cuda, but no kernel fits this tokenizer: it works in Python. Set it to auto.")

    @cached_property
    def _writer(self) -> CacheFileWriter | None:
        if self._is_small or not self._backend:
            return None
        from shardline.mapping.cache_file import CacheFileWriter  # Numba takes longer to start than small data does

        threads = self._num_proc or min(usable_cores(), _MOST_DEFAULT_THREADS)
        return CacheFileWriter(self._call, self._backend, self._device, self._text_bytes, threads)

    def map(self, data: Dataset, rows: Rows | None) -> Dataset:
        inputs = f"{data._fingerprint} {self._key or uuid.uuid4()}"
        fingerprint = hashlib.sha256(inputs.encode()).hexdigest()[:32]
        path = _cache_path(data, fingerprint, lasting=self._key is not None)
        if rows and len(data) and not path.exists() and self._writer:
            self._writer.write(rows, path)
        forks = not (path.exists() or (rows and self._is_small)) and self._num_proc != 1 and _can_fork()
        options = {
            "batched": True,
            "cache_file_name": str(path),
            "load_from_cache_file": True,
            "new_fingerprint": fingerprint,
            "num_proc": self._num_proc if forks else None,
            "desc": "Tokenize",
        }
        if rows and data.format["type"] is not None:  # the tokenizer takes only lists
            data.with_format(None).map(self._call, **options)
        return data.map(self._call, **options)


def _cache_path(data: Dataset, fingerprint: str, lasting: bool) -> Path:
    """Beside the data's own files, as `map` has it, or else in a folder that goes when the process ends."""
    name = f"cache-{fingerprint if is_caching_enabled() else uuid.uuid4().hex}.arrow"
    if lasting and is_caching_enabled() and data.cache_files:
        beside = Path(data.cache_files[0]["filename"]).with_name(name)
        if beside.exists() or os.access(beside.parent, os.W_OK):
            return beside
    return Path(get_temporary_cache_files_directory(), name)


def _can_fork() -> bool:
    """A daemon may have no children, and other ways to start one run the caller's script again."""
    method = multiprocess.get_start_method(allow_none=True) or multiprocess.get_all_start_methods()[0]
    return method == "fork" and not multiprocess.current_process().daemon
