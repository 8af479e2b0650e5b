"""Puts a run before the gates."""

from collections import Counter

from shardline.catalog.manifest import Verdict
from shardline.errors import GateError
from shardline.reasons import FAULTS
from shardline.stages.run import Run
from shardline.wording import some


def judge_input(run: Run) -> list[Verdict]:
    read = sum(unit.counts.read for unit, _ in run.units)
    reasons = sum((Counter(unit.counts.set_aside) for unit, _ in run.units), Counter[str]())
    faulty = sum(count for reason, count in reasons.items() if reason in FAULTS)
    finding = f"{faulty:,} of {read:,} records are malformed or unusable"
    if faulty > run.spec.gates.max_rejected * read:
        first = some([fault for unit, _ in run.units for fault in unit.first_faults])
        raise GateError(f"{finding}, over gates.max_rejected. First: {first}. Fix or exclude the files.")
    return [Verdict(gate="max_rejected", outcome="passed", finding=finding)]
