"""Saves a tokenizer as `AutoTokenizer` loads it, which can differ from the `tokenizer.json` that it came with.

Run as `python -m shardline.tokenization.exporting FOLDER NAME [REVISION]`. A failure's cause goes to standard output.
"""

import hashlib
import sys
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from shardline.catalog.manifest import TokenizerFacts
from shardline.frozen import key_of

_PROBES = [("Hello, World!  It's 12:30\n",), ("naïve café 東京 🙂",), ("One text.", "And another.")]
_UNLIMITED = 10**9  # transformers gives 1e30 for a model with no stated limit


def export(folder: Path, name: str, revision: str | None = None) -> None:
    sys.modules["torch"] = None  # type: ignore[assignment]  # seconds to import, and no tokenizer needs it
    from transformers import AutoTokenizer

    loaded: Any = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    if not hasattr(loaded, "backend_tokenizer"):
        raise ValueError(f"{type(loaded).__name__} is not backed by the tokenizers library.")
    if loaded.vocab_size <= len(loaded.all_special_ids):
        raise ValueError("it has no vocabulary.")
    if getattr(loaded.backend_tokenizer.model, "dropout", None):
        raise ValueError("it has BPE dropout, so its ids are random.")
    expected = [loaded(*texts)["input_ids"] for texts in _PROBES]
    loaded.save_pretrained(folder)
    definition = (folder / "tokenizer.json").read_text(encoding="utf-8")
    saved = Tokenizer.from_str(definition)
    if [saved.encode(*texts).ids for texts in _PROBES] != expected:
        raise ValueError(f"{type(loaded).__name__} changes ids in Python code, outside its tokenizer.json.")

    template = loaded.chat_template
    behaviour = {
        "model_max_length": loaded.model_max_length if loaded.model_max_length < _UNLIMITED else None,
        "token_types": "token_type_ids" in loaded.model_input_names,
        "truncation_side": loaded.truncation_side,
        "specials": {"single": loaded.num_special_tokens_to_add(), "pair": loaded.num_special_tokens_to_add(True)},
        "vocabulary_size": len(loaded),
        "special_tokens": {
            role: (token, loaded.convert_tokens_to_ids(token))
            for role, token in sorted(loaded.special_tokens_map.items())
            if isinstance(token, str)
        },
        "chat_templates": template if isinstance(template, dict) else {"default": template} if template else {},
    }
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
    facts = TokenizerFacts(name=name, hash=key_of(definition, behaviour), files=files, **behaviour)
    (folder / "facts.json").write_bytes(facts.to_bytes())


if __name__ == "__main__":
    try:
        export(Path(sys.argv[1]), *sys.argv[2:])
    except Exception as error:
        print(" ".join(str(error).split()))
        sys.exit(1)
