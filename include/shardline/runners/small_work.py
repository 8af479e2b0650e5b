"""How many mapped tasks a stage gets. Work that takes less time than starting one gets none, and `select` does it."""

from itertools import chain

from shardline.artifacts.descriptors import Plan, TokenizePlan

_SMALL_SHARE = 0.01
"""Of `airflow.task_mb`."""


def clean_tasks(plan: Plan) -> int:
    if plan.hook_sources:  # the user's code may take any time, whatever the size
        return len(plan.tasks)
    return _tasks(plan, plan.tasks, [bundle.size for bundle in plan.bundles])


def tokenize_tasks(plan: Plan, work: TokenizePlan) -> int:
    if plan.spec.gpu_routing:  # only a task of its own reaches that pool
        return len(work.tasks)
    return _tasks(plan, work.tasks, [job.unit.text_bytes for job in work.jobs] + [job.bytes for job in work.carried])


def _tasks(plan: Plan, batches: list[list[int]], sizes: list[int]) -> int:
    megabytes = sum(sizes[number] for number in chain(*batches)) / 1e6
    return len(batches) if megabytes >= _SMALL_SHARE * plan.spec.airflow.task_mb else 0
