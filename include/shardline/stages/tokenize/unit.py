"""What a worker of `tokenize` does with one unit."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shardline.artifacts.descriptors import Descriptor, Due, Rejected, TokenizeJob
from shardline.artifacts.run import Run
from shardline.catalog.rejects import publish_rejects
from shardline.cleaning.rejects import rejects_of_rows
from shardline.jit import Array
from shardline.selection import fates
from shardline.storage.arrow_files import decode_table


class UnitWorker:
    def __init__(self, run: Run, kernels_trusted: bool, due: Sequence[Due]) -> None:
        self._artifacts, self._trusted, self._writer = run.artifacts, kernels_trusted, None
        if sizes := [each.job.unit.text_bytes for each in due if each.shards]:
            from shardline.stages.tokenize.shards import ShardWriter  # and so `datasets`

            self._writer = ShardWriter(run.plan, run.artifacts, kernels_trusted, sum(sizes), run.worker_count)
        self.on_gpu = self._writer is not None and self._writer.on_gpu

    def __call__(self, due: Due) -> dict[str, Descriptor]:
        """Do what is due. Returns the descriptors that it has saved, by key."""
        job, artifacts = due.job, self._artifacts
        rows = decode_table(artifacts.get(job.unit.rows)).combine_chunks()
        fate = decode_table(artifacts.get(job.fates))["fate"].to_numpy()
        made: dict[str, Descriptor] = {}
        if due.rejects and job.rejects_key:
            made[job.rejects_key] = self._rejected(job, rows, fate)
        if due.shards and self._writer:
            made[job.key_for(self._trusted)] = self._writer.write(job, rows, fate)
        return {key: artifacts.save(key, descriptor) for key, descriptor in made.items()}

    def _rejected(self, job: TokenizeJob, rows: pa.Table, fate: Array) -> Rejected:
        assert job.winners
        aside = np.flatnonzero(fate > fates.TEST)
        winners = decode_table(self._artifacts.get(job.winners))["beaten_by"]
        rejects = rejects_of_rows(rows.take(aside), pa.array(fates.NAMES).take(fate[aside]), winners)
        return Rejected(rejects=publish_rejects(self._artifacts.store, rejects))
