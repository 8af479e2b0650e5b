"""What happens when a gate fails."""

from shardline.catalog.manifest import Verdict
from shardline.errors import GateError
from shardline.frozen import Frozen
from shardline.stages.run import Run

_FAILURES_SHOWN = 5


class FailedCheck(Frozen):
    name: str
    run: str
    gates: list[Verdict]


def require_passed(run: Run, verdicts: list[Verdict]) -> None:
    if not (failed := [verdict for verdict in verdicts if verdict.outcome == "failed"]):
        return
    report = f"failed/{run.plan.id}/gates.json"
    run.store.write(report, FailedCheck(name=run.spec.name, run=run.plan.id, gates=verdicts).to_bytes())
    lines = [f"  gates.{each.gate} ({each.limit:g}), {each.day}: {each.finding}." for each in failed[:_FAILURES_SHOWN]]
    raise GateError(
        "\n".join(
            [
                f"Nothing was published: {len(failed)} {'check' if len(failed) == 1 else 'checks'} failed.",
                *lines,
                f"The report is {run.store.uri(report)}",
                "Fix the files, leave them out with source.exclude, or accept them with a waiver under gates.waive:",
                f"  - {{gate: {failed[0].gate}, day: {failed[0].day}, reason: WHY}}",
            ]
        )
    )
