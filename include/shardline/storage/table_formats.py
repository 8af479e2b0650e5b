"""Refuses Delta, Iceberg and Hudi tables. Their folders keep the files that the table has removed or replaced."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from shardline.errors import AccessError, InputError
from shardline.storage import Source, open_source

_LOG_FOLDERS = ("_delta_log/", ".hoodie/", "metadata/")
_LOG_FILE = re.compile(
    r"(?:^|(?<=/))(?:(?P<Delta>_delta_log/)|(?P<Hudi>\.hoodie/)|(?P<Iceberg>metadata/"
    r"(?:v?\d[^/]*\.metadata\.json(?:\.gz)?|snap-\d[^/]*\.avro|[^/]*-m\d+\.avro|version-hint\.text)$))"
)
_TEXT_FILE = re.compile(r"\.([ct]sv|jsonl?|ndjson|txt)(\.(gz|gzip|zstd?|bz2))?$", re.IGNORECASE)
_KEYS_SEARCHED = 1000  # one request, however large a folder that only happens to be called `metadata`


def refuse_tables(source: Source, listed: Iterable[str], chosen: Sequence[str]) -> None:
    """Raise if any of the `chosen` keys lies in a table, whose log is among those `listed` or further up."""
    for folder, name in _tables_among(listed).items():
        if any(key.startswith(folder) for key in chosen):
            raise _refusal(source.uri(folder), name)
    if all(map(_TEXT_FILE.search, chosen)):  # no table keeps its rows as text, which spares the requests
        return
    for uri in _folders_up_from(source):
        for log in _LOG_FOLDERS:
            with suppress(AccessError):  # rights often end at the source's own prefix
                keys = (entry.key for entry in islice(open_source(uri).list(log), _KEYS_SEARCHED))
                if found := _tables_among(keys).get(""):
                    raise _refusal(uri, found)


def _tables_among(keys: Iterable[str]) -> dict[str, str]:
    """Each table's format, by its folder."""
    return {match.string[: match.start()]: str(match.lastgroup) for match in map(_LOG_FILE.search, keys) if match}


def _folders_up_from(source: Source) -> Iterator[str]:
    uri = source.root if source.remote else os.path.realpath(source.root)
    while uri and not uri.endswith("/"):
        yield uri
        uri = uri.rpartition("/")[0]


def _refusal(uri: str, name: str) -> InputError:
    return InputError(
        f"{uri.rstrip('/')} is a table in the {name} format, so its files include rows that were deleted or replaced. "
        f"Export its current rows to a folder outside it, as Spark does with read.format('{name.lower()}').load(TABLE)"
        ".write.parquet(FOLDER), and name that folder in the spec."
    )
