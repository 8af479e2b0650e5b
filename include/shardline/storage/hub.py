"""Data files in a Hugging Face repository, as `hf://datasets/OWNER/NAME[@REVISION]/PATH`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, override
from urllib.parse import unquote

from huggingface_hub import HfApi, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

from shardline.errors import AccessError, ShardlineError, TransientError
from shardline.storage.base import ObjectInfo, Source
from shardline.storage.listing import HUB_REPOSITORY


class HubSource(Source):
    remote = True

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")
        if not (named := re.match(HUB_REPOSITORY, self.root)):
            raise AccessError(f"{root} names no repository. Write hf://datasets/OWNER/NAME/PATH.")
        self._type = "dataset" if named["datasets"] else "model"
        self._repo = named["repository"]
        self._revision = unquote(named["revision"] or "") or None  # the client quotes it itself
        self._folder = f"{self.root[named.end() :]}/".removeprefix("/")

    @override
    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        with self._explained(prefix):
            for path in HfApi().list_repo_files(self._repo, repo_type=self._type, revision=self._revision):
                if path.startswith(self._folder + prefix):
                    yield self._describe(path.removeprefix(self._folder))[0]

    @override
    @contextmanager
    def open(self, entry: ObjectInfo) -> Iterator[BinaryIO]:
        with self._explained(entry.key):
            current, commit = self._describe(entry.key)
            if current != entry:
                raise self.changed(entry.key)
            path = hf_hub_download(self._repo, self._folder + entry.key, repo_type=self._type, revision=commit)
        with open(path, "rb") as file:
            yield file

    def _describe(self, key: str) -> tuple[ObjectInfo, str | None]:
        url = hf_hub_url(self._repo, self._folder + key, repo_type=self._type, revision=self._revision)
        facts = get_hf_file_metadata(url)
        if facts.size is None:  # or it would be passed over as empty
            raise AccessError(f"The Hub gave no size for {self.uri(key)}. Check HF_ENDPOINT and any proxy.")
        return ObjectInfo(key, facts.size, facts.etag or ""), facts.commit_hash

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except ShardlineError:
            raise
        except Exception as error:  # the client passes on whatever its HTTP library raises
            # By status, since the client also calls a download that found no network "entry not found".
            status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
            if status in (400, 401, 403, 404) or isinstance(error, errors.HFValidationError):
                raise AccessError(
                    f"{self.uri(key)} is not on the Hub, or is private. Correct the URI, or set HF_TOKEN."
                ) from error
            raise TransientError(f"Cannot read {self.uri(key)}: {error}. Run again.") from error
