"""Judges new input. To add a gate, give it a key in spec/operating.py, write its function and list it here."""

from collections.abc import Iterable, Mapping

from shardline.catalog.manifest import Verdict
from shardline.gates import labels, records, tokens
from shardline.gates.evidence import Evidence, Gate
from shardline.spec.operating import GateName, Gates

INPUT_GATES: dict[GateName, Gate] = {
    "max_rejected": records.rejected,
    "min_volume": records.too_few,
    "max_volume": records.too_many,
    "max_missing_days": records.missing_days,
    "max_label_drift": labels.drift,
    "max_new_labels": labels.flood,
}
OUTPUT_GATES: dict[GateName, Gate] = {
    "max_rejected": records.unencodable,
    "max_length_drift": tokens.length_drift,
    "max_truncated": tokens.truncated,
    "max_unknown": tokens.unknown,
}


def judge(gates: Mapping[GateName, Gate], days: Iterable[Evidence], settings: Gates) -> list[Verdict]:
    """For each gate, every day that does not pass it; or else the last that does."""
    waivers = {(waiver.gate, waiver.day): waiver.reason for waiver in settings.waive}
    days, verdicts = list(days), []
    for name, gate in gates.items():
        limit = getattr(settings, name)
        fine = Verdict(
            gate=name,
            outcome="not_judged",
            finding="off" if limit is None else "too little input, new or earlier, to tell",
        )
        faults = []
        for evidence in days if limit is not None else ():
            if finding := gate(evidence, limit):
                waiver = None if finding.passes else waivers.get((name, evidence.day))
                verdict = Verdict(
                    gate=name,
                    outcome="passed" if finding.passes else "waived" if waiver else "failed",
                    finding=finding.text,
                    day=evidence.day,
                    limit=limit,
                    waiver=waiver,
                )
                if finding.passes:
                    fine = verdict
                else:
                    faults.append(verdict)
        verdicts += faults or [fine]
    return verdicts
