"""Loads every unit's fingerprints. On S3, runs of small ones are kept together, so that a night makes few requests."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import pyarrow as pa

from shardline.catalog.tables import decode_table
from shardline.frozen import key_of
from shardline.stages.artifacts import REQUESTS_AT_ONCE
from shardline.stages.descriptors import Pack
from shardline.stages.run import Run
from shardline.threads import ahead

_USUAL_UNITS = 16
_MOST_ROWS = 200_000


def _groups(run: Run) -> Iterator[tuple[list[str], bool]]:
    """Runs of paths, and whether to pack each. They end where a path's hash says, so a change disturbs only one."""
    paths: list[str] = []
    rows = 0
    for unit, _ in run.units:
        paths.append(unit.fingerprints)
        rows += unit.counts.kept
        if not run.store.remote or rows >= _MOST_ROWS or int(unit.fingerprints[-4:], 16) % _USUAL_UNITS == 0:
            yield paths, len(paths) > 1
            paths, rows = [], 0
    yield from (([path], False) for path in paths)


def pack_keys(run: Run) -> list[str]:
    return [key_of(paths) for paths, packed in _groups(run) if packed]


def load_fingerprints(run: Run) -> Iterator[pa.Table]:
    artifacts, keys = run.artifacts, pack_keys(run)
    packs = dict(zip(keys, artifacts.find(Pack, keys), strict=True))

    def load(paths: list[str], packed: bool) -> list[pa.Table]:
        if pack := packs.get(key_of(paths)):
            data = pa.py_buffer(artifacts.get(pack.path))
            return [decode_table(data[start:stop]) for start, stop in pairwise(pack.bounds)]
        parts = list(map(artifacts.get, paths))
        if packed:
            bounds = list(accumulate(map(len, parts), initial=0))
            pack = Pack(path=artifacts.put("cache/fingerprints", parts), bounds=bounds)
            artifacts.adopt(key_of(paths), artifacts.save(key_of(paths), pack))
        return list(map(decode_table, parts))

    for tables in ahead(lambda group: load(*group), _groups(run), REQUESTS_AT_ONCE):
        yield from tables
