"""The call `tokenizer(texts, truncation=True, max_length=...)` on a caller's own tokenizer."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import tokenizers
import transformers
from datasets.fingerprint import Hasher

from shardline.errors import SpecError

_PROBE = "Hello, World!  It's 12:30 in naïve 東京 🙂\n"
_KNOWN_OUTPUTS = {"input_ids", "token_type_ids", "attention_mask"}


class TokenizerCall(NamedTuple):
    """The function that `Dataset.map` takes. What it gives is right by definition."""

    tokenizer: Any
    columns: Sequence[str]
    max_length: int | None

    def __call__(self, rows: Mapping[str, Any]) -> Any:
        return self.tokenizer(*(rows[name] for name in self.columns), truncation=True, max_length=self.max_length)


class Backend(NamedTuple):
    """A `tokenizers` backend, as a call sets it up."""

    definition: str
    max_length: int | None
    truncation_side: str
    parse_special_tokens: bool
    outputs: Sequence[str]


class Behaviour(NamedTuple):
    key: str | None
    """A hash of all that decides the call's results, or None if there is no telling."""
    backend: Backend | None
    """None if Python code may have a say in the results."""


def load(tokenizer: Any) -> Any:
    if not isinstance(tokenizer, str | os.PathLike):
        if callable(tokenizer):
            return tokenizer
        raise SpecError(f"tokenizer is a {type(tokenizer).__name__}. Give one of transformers, a name or a folder.")
    try:
        return transformers.AutoTokenizer.from_pretrained(tokenizer, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise SpecError(f"Cannot load the tokenizer {tokenizer}: {error}") from error


@contextmanager
def left_unchanged(tokenizer: Any) -> Iterator[None]:
    """Put back the settings that any call leaves in a tokenizer's backend. A copy would take longer than 100 rows."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if not isinstance(backend, tokenizers.Tokenizer):
        yield
        return
    truncation, padding, as_letters = backend.truncation, backend.padding, backend.encode_special_tokens
    try:
        yield
    finally:
        backend.enable_truncation(**truncation) if truncation else backend.no_truncation()
        backend.enable_padding(**padding) if padding else backend.no_padding()
        backend.encode_special_tokens = as_letters


def behaviour_of(call: TokenizerCall) -> Behaviour:
    """Found by making the call once, which also clears what earlier calls left in the backend."""
    tokenizer, kind = call.tokenizer, type(call.tokenizer)
    probed, key = {}, None
    with suppress(Exception):  # a small vocabulary with no unknown token may fail on this text, but not on the data
        probed = dict(call({name: [_PROBE] for name in call.columns}))
    backend = _backend_of(tokenizer, list(probed)) if probed else None
    with suppress(Exception):  # whatever pickling raises
        # `map` pickles the tokenizer, which can take a second. Only classes of the caller's own need that.
        is_described = backend and kind.__module__.startswith("transformers.")
        state = None if is_described else Hasher.hash(tokenizer)
        versions = transformers.__version__, tokenizers.__version__
        inputs = versions, kind.__qualname__, state, call.columns, call.max_length, probed, backend and backend[1:]
        key = hashlib.sha256(f"{inputs!a}{backend and backend.definition}".encode()).hexdigest()
    return Behaviour(key, backend)


def _backend_of(tokenizer: Any, outputs: Sequence[str]) -> Backend | None:
    if not (_encodes_by_backend(tokenizer) and _KNOWN_OUTPUTS.issuperset(outputs)):
        return None
    backend = tokenizer.backend_tokenizer
    cut = backend.truncation or {"max_length": None, "direction": "right"}
    backend.no_truncation()  # so that one set of tables serves every length
    try:
        definition = backend.to_str()
    except Exception:  # it has a part that is written in Python; the library raises no narrower class
        return None
    return Backend(definition, cut["max_length"], cut["direction"], not backend.encode_special_tokens, outputs)


def _encodes_by_backend(tokenizer: Any) -> bool:
    """Whether no step of encoding is overridden. An override may act on rows so rare that a sample would miss them."""
    base = transformers.PreTrainedTokenizerFast
    if not isinstance(tokenizer, base):
        return False
    owners = [tokenizer, *(kind for kind in type(tokenizer).__mro__ if kind not in base.__mro__)]
    overridden = [name for owner in owners for name in vars(owner) if callable(getattr(base, name, None))]
    return not any(word in name for name in overridden for word in ("__call__", "encod", "truncat"))
