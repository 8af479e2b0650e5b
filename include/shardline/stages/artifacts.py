"""Content-keyed artifacts. Retry, resume, incremental builds and shared backfills all rest on this one mechanism."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import xxhash
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from shardline.catalog.version import content_hash, memo_key
from shardline.errors import ShardlineError
from shardline.stages.descriptors import Descriptor
from shardline.storage import Store
from shardline.storage.base import Data

REQUESTS_AT_ONCE = 16


class CacheLost(ShardlineError):
    """A cached file vanished or was damaged while a build relied on it. A new build makes it again."""


class Artifacts:
    def __init__(self, store: Store, base_version: str | None) -> None:
        self.store = store
        self.used: dict[str, Descriptor] = {}
        """The descriptors found or saved so far, by path."""
        self._base_version = base_version

    @cached_property
    def present(self) -> set[str]:
        """Every key of the dataset. One listing costs far fewer requests than asking after each file."""
        return {entry.key for entry in self.store.list()}

    @cached_property
    def _memo(self) -> dict[str, Any]:
        """The descriptors behind the published version, in one file."""
        data = self._base_version and self.store.read(memo_key(self._base_version))
        try:
            return dict(from_json(data or b"")["descriptors"])
        except ValueError, KeyError:
            return {}

    def save_memo(self, version: str) -> None:
        is_base = self._base_version and content_hash(version) == content_hash(self._base_version)
        stored = {path: each.model_dump(mode="json") for path, each in self.used.items()}
        if not (is_base and self._memo == stored):
            files = [*self.used, *(path for each in self.used.values() for path in each.files())]
            self.store.write(memo_key(version), to_json({"descriptors": stored, "files": files}))

    def find[D: Descriptor](self, kind: type[D], keys: Sequence[str]) -> list[D | None]:
        """The descriptors whose files are all there."""
        paths = [_path(kind, key) for key in keys]
        unread = [path for path in paths if path not in self.used and path in self.present and path not in self._memo]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE if self.store.remote else 1) as pool:
            fetched = dict(zip(unread, pool.map(self.store.read, unread), strict=True))
        for path in paths:
            if path not in self.used and path in self.present:
                descriptor = _parse(kind, self._memo.get(path) or fetched[path])
                if descriptor and self.present.issuperset(descriptor.files()):
                    self.used[path] = descriptor
        return [found if isinstance(found := self.used.get(path), kind) else None for path in paths]

    def require[D: Descriptor](self, kind: type[D], keys: Sequence[str]) -> list[D]:
        found = [descriptor for descriptor in self.find(kind, keys) if descriptor]
        if len(found) < len(keys):
            raise CacheLost(f"Files below {self.store.root} were deleted during the build. Start a new build.")
        return found

    def save[D: Descriptor](self, key: str, descriptor: D) -> D:
        """Store a descriptor unless another build got there first. Returns the one that stands."""
        path, data = _path(type(descriptor), key), descriptor.model_dump_json().encode()
        if not self.store.swap(path, data, None):
            other = _parse(type(descriptor), self.store.read(path))
            if other and all(map(self.store.exists, set(other.files()) - set(descriptor.files()))):
                return other
            self.store.write(path, data)
        return descriptor

    def adopt(self, key: str, descriptor: Descriptor) -> None:
        """Take note of what a worker saved."""
        self.used[_path(type(descriptor), key)] = descriptor

    def put(self, folder: str, parts: Sequence[Data], unless_present: bool = False) -> str:
        """Store bytes under their hash. Returns their path. Only what is in `cache/` may be lost to a power cut."""
        digest = xxhash.xxh3_128()
        for part in parts:
            digest.update(part)
        path = f"{folder}/{digest.hexdigest()}"
        if not (unless_present and path in self.present):
            self.store.write(path, *parts, durable=not folder.startswith("cache/"))
        return path

    def get(self, path: str) -> Data:
        data = self.store.read_large(path)
        if data is None or not path.endswith(xxhash.xxh3_128_hexdigest(data)):
            self.store.delete([path])
            raise CacheLost(f"The cached file {self.store.uri(path)} is lost or damaged. Start a new build.")
        return data


def _path(kind: type[Descriptor], key: str) -> str:
    return f"cache/{kind.folder}/{key}.json"


def _parse[D: Descriptor](kind: type[D], stored: Any) -> D | None:
    try:
        return kind.model_validate_json(stored) if isinstance(stored, bytes) else kind.model_validate(stored)
    except ValidationError:
        return None
