"""Loads units' fingerprints. On S3, runs of small ones are kept together, so that a night makes few requests."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import pyarrow as pa

from shardline.artifacts.descriptors import FingerprintPack
from shardline.artifacts.run import Run
from shardline.catalog.claims import Part
from shardline.frozen import key_of
from shardline.storage.arrow_files import decode_table
from shardline.storage.base import REQUESTS_AT_ONCE
from shardline.threads import ahead

_USUAL_UNITS = 16
_MOST_ROWS = 200_000


def _groups(run: Run, parts: Sequence[Part]) -> Iterator[tuple[list[str], bool]]:
    """Runs of paths, and whether to pack each. They end where a path's hash says, so a change disturbs only one."""
    paths: list[str] = []
    rows = 0
    for part in parts:
        paths.append(part.fingerprints)
        rows += part.rows
        if not run.store.remote or rows >= _MOST_ROWS or int(part.fingerprints[-4:], 16) % _USUAL_UNITS == 0:
            yield paths, len(paths) > 1
            paths, rows = [], 0
    yield from (([path], False) for path in paths)


def pack_keys(run: Run, parts: Sequence[Part]) -> list[str]:
    return [key_of(paths) for paths, packed in _groups(run, parts) if packed]


def load_fingerprints(run: Run, parts: Sequence[Part]) -> Iterator[pa.Table]:
    artifacts, keys = run.artifacts, pack_keys(run, parts)
    packs = dict(zip(keys, artifacts.find(FingerprintPack, keys), strict=True))

    def load(paths: list[str], packed: bool) -> list[pa.Table]:
        if pack := packs.get(key_of(paths)):
            data = pa.py_buffer(artifacts.get(pack.path))
            return [decode_table(data[start:stop]) for start, stop in pairwise(pack.bounds)]
        files = list(map(artifacts.get, paths))
        if packed:
            bounds = list(accumulate(map(len, files), initial=0))
            pack = FingerprintPack(path=artifacts.put("cache/fingerprints", files), bounds=bounds)
            artifacts.adopt(key_of(paths), artifacts.save(key_of(paths), pack))
        return list(map(decode_table, files))

    for tables in ahead(lambda group: load(*group), _groups(run, parts), REQUESTS_AT_ONCE):
        yield from tables
