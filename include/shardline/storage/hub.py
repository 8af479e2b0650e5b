"""Data files in a Hugging Face repository, as `hf://datasets/OWNER/NAME[@REVISION]/PATH`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError, RepositoryNotFoundError, RevisionNotFoundError

from shardline.errors import AccessError, ShardlineError, TransientError
from shardline.storage.base import Entry, Source


class HubSource(Source):
    remote = True

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")
        parts = self.root.removeprefix("hf://").split("/")
        self._type = "dataset" if parts[0] == "datasets" else "model"
        parts = parts[self._type == "dataset" :]
        if len(parts) < 2:
            raise AccessError(f"{root} names no repository. Write hf://datasets/OWNER/NAME/PATH.")
        self._repo, _, revision = "/".join(parts[:2]).partition("@")
        self._revision = revision or None
        self._folder = "".join(f"{part}/" for part in parts[2:])

    def list(self, prefix: str = "") -> Iterator[Entry]:
        with self._explained(prefix):
            for path in HfApi().list_repo_files(self._repo, repo_type=self._type, revision=self._revision):
                if path.startswith(self._folder + prefix):
                    yield self._describe(path.removeprefix(self._folder))[0]

    @contextmanager
    def open(self, entry: Entry) -> Iterator[BinaryIO]:
        with self._explained(entry.key):
            current, commit = self._describe(entry.key)
            if current != entry:
                raise self.changed(entry.key)
            path = hf_hub_download(self._repo, self._folder + entry.key, repo_type=self._type, revision=commit)
        with open(path, "rb") as file:
            yield file

    def _describe(self, key: str) -> tuple[Entry, str | None]:
        url = hf_hub_url(self._repo, self._folder + key, repo_type=self._type, revision=self._revision)
        facts = get_hf_file_metadata(url)
        return Entry(key, facts.size or 0, facts.etag or ""), facts.commit_hash

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except (RepositoryNotFoundError, RevisionNotFoundError, EntryNotFoundError) as error:
            raise AccessError(
                f"{self.uri(key)} is not on the Hub, or is private. Correct the URI, or set HF_TOKEN."
            ) from error
        except ShardlineError:
            raise
        except Exception as error:  # the client passes on whatever its HTTP library raises
            raise TransientError(f"Cannot read {self.uri(key)}: {error}. Run again.") from error
