"""Where a draft says the files are: by day, by split, or all together."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from shardline.commands.init.date_layouts import find_date_layout
from shardline.commands.proposing.yaml_text import as_yaml
from shardline.errors import InputError
from shardline.formats.source_code import is_named_as_code, suffix_of
from shardline.storage.listing import FULL_LOAD, ListedFile, list_source
from shardline.wording import some

_SPLIT_NAMES = {"train": "train", "training": "train", "validation": "validation", "valid": "validation"}
_SPLIT_NAMES |= {"val": "validation", "dev": "validation", "test": "test"}
_SPLIT_NAMES |= {"testa": "validation", "testb": "test"}  # CoNLL-2003's
_OTHER_PARTITION = re.compile(r"(?<![^/])(?![^/=]*(split|set|fold|part)[^/=]*=)[^/=]+=[^/]*/")
_MOST_UNDATED = 10


class Places(NamedTuple):
    lines: list[str]
    files: list[ListedFile]
    """Those to guess the task from."""


class _Daily(NamedTuple):
    uris: list[str]
    files: list[ListedFile]
    remarks: str


def guess_places(uri: str, files: list[ListedFile], exclude: list[str], spelt: Callable[[str], str]) -> Places:
    splits = _splits(uri, files)
    daily = _daily(uri, files, exclude)
    if daily and not (splits and "*" in daily.uris[-1].removeprefix(uri).partition("{")[0]):
        uris = list(map(spelt, daily.uris))
        line = f"uri: {as_yaml(uris if uris[1:] else uris[0])}  # guess: one for each day{daily.remarks}"
        return Places([line], daily.files)
    if not splits:
        return Places([f"uri: {as_yaml(spelt(uri))}"], files)
    taken = {file.uri for found in splits.values() for file in found}
    others = [_below(uri, file) for file in files if file.uri not in taken]
    lines = ["splits:  # guess: from the files' names" + (f"; left out: {as_yaml(others)}" if others else "")]
    for split, found in splits.items():
        daily = _daily(uri, found, exclude, of_a_split=True)
        lines.append(f"  {split}: {as_yaml(list(map(spelt, daily.uris if daily else [file.uri for file in found])))}")
    return Places(lines, splits["train"])


def _below(uri: str, file: ListedFile) -> str:
    return file.uri.removeprefix(f"{uri}/")


def _splits(uri: str, files: list[ListedFile]) -> dict[str, list[ListedFile]]:
    splits: dict[str, list[ListedFile]] = defaultdict(list)
    for file in files:
        words = re.split("[^a-z]+", _OTHER_PARTITION.sub("", _below(uri, file).lower()))  # label=train is no split
        if split := next((_SPLIT_NAMES[word] for word in words if word in _SPLIT_NAMES), None):
            splits[split].append(file)
    is_code = any(is_named_as_code(file.uri) for file in splits.get("train", ()))  # nor is train.py
    return {} if "train" not in splits or len(splits) < 2 or is_code else splits


def _daily(uri: str, files: list[ListedFile], exclude: list[str], of_a_split: bool = False) -> _Daily | None:
    """The dated glob, after any few files that have no date. It is tried, so that no file is lost unsaid."""
    if not files[0].uri.startswith(f"{uri}/"):  # one file, or a glob of the user's own
        return None
    loads = [file for file in files if FULL_LOAD.search(file.uri)]  # DMS puts these above the days
    paths = [_below(uri, file) for file in files if not FULL_LOAD.search(file.uri)]
    if not paths or not (layout := find_date_layout(paths)):
        return None
    with suppress(InputError):
        glob = f"{uri}/{layout.glob}"
        if of_a_split:
            glob = _narrowed(glob, files[0].uri)
        dated = [file for file in list_source(glob, exclude).files if file.entry.size]
        uris, suffixes = {file.uri for file in dated}, {suffix_of(file.uri) for file in dated}
        rest = [file for file in files if file.uri not in uris and not FULL_LOAD.search(file.uri)]
        if not dated or len(rest) > _MOST_UNDATED or not uris <= {file.uri for file in files}:
            return None
        undated = [file for file in rest if suffix_of(file.uri) in suffixes or not _is_note(file)]
        notes = [as_yaml(_below(uri, file)) for file in rest if file not in undated]
        remarks = "".join(f"; {each}" for each in (layout.doubt, notes and f"left out: {some(notes)}") if each)
        first = dict.fromkeys(FULL_LOAD.sub("LOAD*", file.uri) for file in loads + undated)
        return _Daily([*first, glob], loads + undated + dated, remarks)
    return None


def _narrowed(glob: str, uri: str) -> str:
    """The glob with the split's own name for a partition such as `split=*`."""
    for folder in uri.split("/"):
        if (key := folder.partition("="))[2].lower() in _SPLIT_NAMES:
            glob = glob.replace(f"/{key[0]}=*/", f"/{folder}/")
    return glob


def _is_note(file: ListedFile) -> bool:
    return is_named_as_code(file.uri) or suffix_of(file.uri) in ("", "txt", "log", "pdf")
