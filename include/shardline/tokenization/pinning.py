"""Turns a tokenizer's name into fixed files and a hash of them."""

import subprocess
import sys
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path

import xxhash

from shardline.catalog.manifest import TokenizerFacts
from shardline.errors import SpecError, TransientError
from shardline.frozen import key_of
from shardline.machine import cached_folder
from shardline.spec.model import Tokenizer

DEFINITION = "tokenizer.json"
_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.spm"]


def pin_tokenizer(settings: Tokenizer) -> tuple[TokenizerFacts, Path]:
    """The facts of the tokenizer as `AutoTokenizer` loads it, and a folder with the files that it saves."""
    is_folder = Path(settings.name).is_absolute()
    source = Path(settings.name) if is_folder else _download(settings)
    if not source.is_dir():
        raise SpecError(f"tokenizer.name: {source} is not a folder. Give a folder made by save_pretrained.")
    files = sorted(path for path in source.iterdir() if any(fnmatch(path.name, glob) for glob in _FILES))
    files += sorted(source.glob("additional_chat_templates/*.jinja"))
    hashes = [(path.name, xxhash.xxh3_128_hexdigest(path.read_bytes())) for path in files if path.is_file()]
    exporter = Path(__file__).with_name("exporting.py")
    key = key_of(
        settings.name, hashes, version("transformers"), version("tokenizers"), exporter.read_text(encoding="utf-8")
    )

    def export(folder: Path) -> None:
        # In a process of its own, once a machine: `transformers` takes seconds to import and never leaves memory.
        arguments = [str(folder), settings.name, *([] if is_folder else [source.name])]
        command = [sys.executable, "-m", "shardline.tokenization.exporting", *arguments]
        done = subprocess.run(command, capture_output=True, errors="replace", stdin=subprocess.DEVNULL, check=False)
        if done.returncode:
            cause = done.stdout.strip() or done.stderr.strip().rpartition("\n")[2]
            raise (TransientError if done.returncode < 0 else SpecError)(
                f"tokenizer.name: cannot use {settings.name}: {cause} Name a tokenizer that AutoTokenizer loads."
            )

    folder = cached_folder(f"tokenizers/{key}", export)
    return TokenizerFacts.model_validate_json((folder / "facts.json").read_bytes()), folder


def _download(settings: Tokenizer) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import disable_progress_bars, logging  # type: ignore[attr-defined]

    logging.set_verbosity_error()
    try:
        with disable_progress_bars():
            found = snapshot_download(
                settings.name, revision=settings.revision, allow_patterns=_FILES, ignore_patterns="*/*"
            )
            return Path(found)
    except (errors.HFValidationError, errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise SpecError(
            f"tokenizer.name: {settings.name} is neither a folder nor a model on the Hub that you may read. "
            "Check the name and revision, or set HF_TOKEN."
        ) from error
    except Exception as error:  # the client passes on whatever its HTTP library raises
        raise TransientError(
            f"tokenizer.name: cannot fetch {settings.name} from the Hub ({type(error).__name__}). "
            "Check the name and the network, or give a folder."
        ) from error
