"""The order of the stages. It imports nothing, so that a DAG file can read it."""

STAGES = ("plan", "clean", "select", "tokenize", "check", "publish")
BATCHED = ("clean", "tokenize")
"""The stage before each of these divides its work into batches, which may run side by side."""


def between_plan_and(stage: str) -> tuple[str, ...]:
    return STAGES[1 : STAGES.index(stage)]
