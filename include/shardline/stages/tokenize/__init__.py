"""`tokenize`: turn the selected rows of each unit into shards."""

from collections.abc import Sequence

from shardline.artifacts import keys
from shardline.artifacts.descriptors import Tokenized, TokenizeJob, TokenizePlan
from shardline.artifacts.run import Run, log
from shardline.workers import run_all, run_in_threads


def tokenize(run: Run, work: TokenizePlan, numbers: Sequence[int]) -> None:
    if not numbers:
        return
    jobs = [work.jobs[number] for number in numbers]
    trusted = kernels_trusted(run)
    if not _tokenize_missing(run, jobs, trusted):
        log.warning(
            f"A kernel and the reference gave different ids for {run.plan.tokenizer.name}. All of the kernel's work "
            "is discarded, and this dataset is tokenized by the reference from now on. Please report this."
        )
        run.store.write(keys.distrust_key(run.plan), run.plan.tokenizer.to_bytes())
        _tokenize_missing(run, jobs, trusted=False)


def kernels_trusted(run: Run) -> bool:
    return not run.store.exists(keys.distrust_key(run.plan))


def _tokenize_missing(run: Run, jobs: list[TokenizeJob], trusted: bool) -> bool:
    """False if a kernel failed its check."""
    done = run.artifacts.find(Tokenized, [job.key_for(trusted) for job in jobs])
    jobs = [job for job, tokenized in zip(jobs, done, strict=True) if not tokenized]
    if not jobs:
        return True
    from shardline.stages.tokenize.unit import UnitTokenizer
    from shardline.tokenization.encoder import KernelMismatch

    size = sum(job.unit.text_bytes for job in jobs)
    worker = UnitTokenizer(run.plan, run.artifacts, trusted, size, run.worker_count)
    with run.progress("tokenize", size) as advance:
        try:
            # The GPUs' queue lives in this process, so threads feed it.
            for job, tokenized in (run_in_threads if worker.on_gpu else run_all)(worker, jobs, run.worker_count):
                run.artifacts.adopt(job.key_for(trusted), tokenized)
                advance(job.unit.text_bytes)
        except KernelMismatch:
            return False
    return True
