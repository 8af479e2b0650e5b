"""Tells the files that Shardline writes from whatever else shares their folder."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from shardline.catalog.manifest import FIRST, Manifest
from shardline.catalog.version import VERSION_ID
from shardline.storage import Store

_HASH, _TOKEN, _VERSION = "[0-9a-f]{32}", "[0-9a-f]{16}", VERSION_ID.pattern
_RUN = r"\d{8}T\d{6}-[0-9a-f]{8}"
_NAMES_BY_FOLDER = {
    f"versions/{_VERSION}": r"(manifest|class_weights|croissant)\.json|README\.md|report\.html",
    f"tokenizers/{_HASH}": r"(tokenizer|tokenizer_config|special_tokens_map)\.json|chat_template\.jinja",
    f"failed/{_RUN}": r"report\.html|rejects\.csv",
    "claims": rf"{_HASH}|({FIRST}|{_VERSION})\.json",
    "leases": rf"(build|gc)-({_RUN}|{_TOKEN})\.json",
    "cache/[^/]+": rf"{_HASH}(\.json)?",
    "cache/memos": r"[0-9a-f]{12}\.json",
    "cache/doctor": _TOKEN,
    f"cache/runs/{_RUN}": r"(plan|tokenizeplan|work|manifest)\.json|outdated",
}
_DRAFT = rf"\.{_TOKEN}\.draft"
_OURS_BY_NAME = re.compile(
    "|".join(f"{folder}/({names}|{_DRAFT})" for folder, names in _NAMES_BY_FOLDER.items())
    + f"|(shards|origins|rejects)/{_DRAFT}"
)
_TABLE = re.compile(rf"(shards|origins|rejects)/{_HASH}\.(parquet|arrow)")


class OwnFiles:
    def __init__(self, store: Store, versions: Sequence[Manifest]) -> None:
        self._store = store
        self._published = {path for manifest in versions for path in manifest.files}

    def __contains__(self, key: str) -> bool:
        return key in self._published or bool(_OURS_BY_NAME.fullmatch(key)) or self._is_unpublished_table(key)

    def _is_unpublished_table(self, key: str) -> bool:
        """Whether a table is named by its own hash. Other tools use 32 hex digits too."""
        if not _TABLE.fullmatch(key):
            return False
        return hashlib.sha256(self._store.read_large(key) or b"").hexdigest().startswith(PurePosixPath(key).stem)
