"""Local folders and S3 behind one small interface."""

import os
from collections.abc import Mapping
from urllib.parse import unquote

from shardline.errors import SpecError
from shardline.storage.base import ObjectInfo, Source, Store

__all__ = ["ObjectInfo", "Source", "Store", "open_source", "open_store"]


def open_store(uri: str, environment: Mapping[str, str] | None = None) -> Store:
    """The store whose keys lie below the folder `uri`."""
    if uri.startswith("s3://"):
        from shardline.storage.s3 import S3Store

        # Looked up now, since `Dataset.map` replaces `os.environ` with a copy.
        return S3Store(uri, os.environ if environment is None else environment)
    if uri.startswith("file://"):
        uri = unquote(uri.removeprefix("file://"))
    if "://" in uri:
        raise SpecError(f"{uri}: a dataset cannot be stored there. Use a folder or an s3:// URI.")
    if uri.endswith((".yaml", ".yml")) and os.path.isfile(uri):
        raise SpecError(f"{uri} is a spec, and a dataset is wanted here. Give the spec's output.uri.")
    from shardline.storage.local import LocalStore

    return LocalStore(uri)


def open_source(uri: str) -> Source:
    """Like `open_store`, with the places that can only be read."""
    if uri.startswith("hf://"):
        from shardline.storage.hub import HubSource

        return HubSource(uri)
    return open_store(uri)
