"""Files into bundles, and work into tasks."""

import heapq
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence

from shardline.spec.airflow import Airflow
from shardline.storage.listing import ListedFile

UNIT_BYTES = 64 << 20
_BUNDLE_BYTES = 24 << 20
_FILE_OVERHEAD = 16 << 10


def bundle_files(files: Sequence[ListedFile]) -> Iterator[list[ListedFile]]:
    """Group files into bundles. Each ends by a hash of a file's name, so a late file disturbs only its neighbours."""
    bundle: list[ListedFile] = []
    size = 0
    for file in files:
        weight = file.entry.size + _FILE_OVERHEAD
        if bundle and (size + weight > UNIT_BYTES or file.day != bundle[0].day):
            yield bundle
            bundle, size = [], 0
        bundle.append(file)
        size += weight
        if (
            zlib.crc32(file.entry.key.encode(errors="replace")) * 0x9E3779B1 % (1 << 32)
            < (weight << 32) // _BUNDLE_BYTES
        ):
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle


def into_tasks(sizes: Mapping[int, int], settings: Airflow) -> list[list[int]]:
    """Share items, given with their sizes, evenly among a bounded number of tasks. Each has its largest first."""
    count = min(len(sizes), settings.max_tasks, max(1, math.ceil(sum(sizes.values()) / 1e6 / settings.task_mb)))
    batches: list[list[int]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for item in sorted(sizes, key=lambda item: -sizes[item]):
        load, number = loads[0]
        batches[number].append(item)
        heapq.heapreplace(loads, (load + sizes[item] + 1, number))
    return batches
