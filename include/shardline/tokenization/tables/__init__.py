"""Builds a kernel's tables by asking the reference, and keeps them in the machine's cache."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from shardline.jit import code_key
from shardline.machine import cached_folder
from shardline.tokenization.kernels.families import FAMILIES
from shardline.tokenization.kernels.layout import Tables
from shardline.tokenization.special_tokens import Parsed, load_tokenizer
from shardline.tokenization.tables import bpe, sentencepiece, unigram, wordpiece
from shardline.tokenization.tables.common import NoKernel, steps_of

__all__ = ["NoKernel", "tables_for"]

_BUILDERS: dict[str, Callable[[tokenizers.Tokenizer, dict[str, Any]], Tables]] = {
    "WordPiece": wordpiece.build,
    "BPE": bpe.build,
    "BPE with byte fallback": sentencepiece.build,
    "Unigram": unigram.build,
}


def tables_for(definition: str, parse_special_tokens: Parsed) -> Tables:
    """The tables for a `tokenizer.json`. Raises NoKernel, saying why, if no kernel fits its structure."""
    key = code_key(_write_tables, parse_special_tokens, hashlib.sha256(definition.encode()).hexdigest())
    folder = cached_folder(f"tables/{key}", lambda new: _write_tables(new, definition, parse_special_tokens))
    if (folder / "refusal").exists():
        raise NoKernel((folder / "refusal").read_text(encoding="utf-8"))
    values = [np.load(folder / f"{name}.npy") for name in Tables._fields]
    family = {each.__name__: each for each in FAMILIES}[(folder / "family").read_text(encoding="utf-8")]
    return family._make(value if value.ndim else value.item() for value in values)


def _write_tables(folder: Path, definition: str, parse_special_tokens: Parsed) -> None:
    tokenizer = load_tokenizer(definition, parse_special_tokens)
    structure = json.loads(tokenizer.to_str())
    model = structure["model"]["type"]
    splitting = [step["type"] for step in steps_of(structure["pre_tokenizer"])]
    if model == "BPE" and structure["model"]["byte_fallback"] and "ByteLevel" not in splitting:
        model = "BPE with byte fallback"
    try:
        if model not in _BUILDERS:
            raise NoKernel(f"its model is {model}")
        tables = _BUILDERS[model](tokenizer, structure)
        for name, value in tables._asdict().items():
            np.save(folder / name, value)
        (folder / "family").write_text(type(tables).__name__, encoding="utf-8")
    except NoKernel as refusal:
        (folder / "refusal").write_text(str(refusal), encoding="utf-8")
