"""What every store promises. tests/storage holds each implementation to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from shardline.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

type Data = bytes | pa.Buffer
REQUESTS_AT_ONCE = 16


class ObjectInfo(NamedTuple):
    key: str
    size: int
    pin: str
    """Changes whenever the content does: an ETag, or size and modification time."""


class FileChanged(InputError):
    """A file is gone, or is no longer as it was listed."""


class Source(ABC):
    """Files that can be listed and read, by keys relative to `root`."""

    root: str
    remote: bool

    def uri(self, key: str) -> str:
        return f"{self.root.rstrip('/')}/{key}"

    @abstractmethod
    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        """Every file whose key starts with `prefix`, in no set order."""

    @abstractmethod
    def open(self, entry: ObjectInfo) -> AbstractContextManager[BinaryIO]:
        """A seekable stream of the file as it was listed. Raises InputError if the file has changed since."""

    def changed(self, key: str) -> FileChanged:
        return FileChanged(
            f"{self.uri(key)} was changed or deleted during the build. Start a new build once its writer has finished."
        )


class Store(Source):
    """A source that can be written to. A file appears whole or not at all."""

    @abstractmethod
    def read_tagged(self, key: str) -> tuple[bytes, str] | None:
        """The content and a tag for `swap`, or None if there is no such file."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def write(self, key: str, *parts: Data, durable: bool = True) -> None:
        """Store the parts end to end. Unless `durable`, a power cut may leave the file damaged."""

    @abstractmethod
    def swap(self, key: str, data: bytes, tag: str | None) -> bool:
        """Write only if the file still has `tag`, or is absent when `tag` is None.

        False does not prove that nothing was written: a retry after a lost reply meets its own first attempt.
        Callers read again and decide from what they find.
        """

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None:
        """Delete files. Absent keys are no error."""

    def read(self, key: str) -> bytes | None:
        found = self.read_tagged(key)
        return None if found is None else found[0]

    def read_large(self, key: str) -> Data | None:
        """Like `read`, without a copy where the store can map the file."""
        return self.read(key)
