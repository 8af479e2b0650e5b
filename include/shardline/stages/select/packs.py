"""Loads a file of each unit. On S3, runs of small ones are kept together, so that a night makes few requests."""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise

import pyarrow as pa

from shardline.artifacts.descriptors import FilePack
from shardline.artifacts.run import Run
from shardline.frozen import key_of
from shardline.storage.arrow_files import decode_table
from shardline.storage.base import REQUESTS_AT_ONCE, Data
from shardline.threads import ahead

_USUAL_FILES = 16
_MOST_ROWS = 200_000


class PackedFiles:
    def __init__(self, run: Run, files: Sequence[tuple[str, int]]) -> None:
        """`files` has the path and the number of rows of each."""
        self._artifacts, self._paths = run.artifacts, [path for path, _ in files]
        self._groups = list(_groups(files, run.store.remote))
        self.keys = [self._key(group) for group in self._groups if len(group) > 1]

    def tables(self, wanted: Collection[int]) -> Iterator[tuple[int, pa.Table]]:
        """The files at some positions, in order, each with its position."""
        groups = [group for group in self._groups if any(number in wanted for number in group)]
        packs = dict(zip(self.keys, self._artifacts.find(FilePack, self.keys), strict=True))
        loaded = ahead(lambda group: self._load(group, packs.get(self._key(group))), groups, REQUESTS_AT_ONCE)
        for group, files in zip(groups, loaded, strict=True):
            yield from ((at, decode_table(data)) for at, data in zip(group, files, strict=True) if at in wanted)

    def _key(self, group: range) -> str:
        return key_of(self._paths[group.start : group.stop])

    def _load(self, group: range, pack: FilePack | None) -> list[Data]:
        artifacts = self._artifacts
        if pack:
            data = pa.py_buffer(artifacts.get(pack.path))
            return [data[start:stop] for start, stop in pairwise(pack.bounds)]
        files = [artifacts.get(self._paths[number]) for number in group]
        if len(files) > 1:
            bounds = list(accumulate(map(len, files), initial=0))
            pack = FilePack(path=artifacts.put("cache/packed", files), bounds=bounds)
            artifacts.adopt(self._key(group), artifacts.save(self._key(group), pack))
        return files


def _groups(files: Sequence[tuple[str, int]], remote: bool) -> Iterator[range]:
    """The runs of files to pack. Each ends by a hash of a path, so a change disturbs only one."""
    start = rows = 0
    for number, (path, count) in enumerate(files):
        rows += count
        if not remote or rows >= _MOST_ROWS or int(path[-4:], 16) % _USUAL_FILES == 0:
            yield range(start, number + 1)
            start, rows = number + 1, 0
    yield from (range(number, number + 1) for number in range(start, len(files)))
