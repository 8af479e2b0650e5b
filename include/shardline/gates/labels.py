"""Gates on the classes of new rows."""

import math
from collections import Counter

from shardline.gates.evidence import ENOUGH_ROWS, Evidence, Finding
from shardline.wording import some


def drift(evidence: Evidence, limit: float) -> Finding | None:
    """The total variation distance, less what sampling alone would give."""
    new, old = evidence.new.classes, sum((day.classes for day in evidence.recent), Counter[str]())
    if min(new_total := new.total(), old_total := old.total()) < ENOUGH_ROWS:
        return None
    shifts = {label: new[label] / new_total - old[label] / old_total for label in sorted(new | old)}
    noise = sum(math.sqrt(count / old_total * (1 / new_total + 1 / old_total)) for count in old.values()) / 2
    distance = sum(map(abs, shifts.values())) / 2
    most = max(shifts, key=lambda label: abs(shifts[label]))
    change = f"{most!r} went from {old[most] / old_total:.0%} to {new[most] / new_total:.0%}"
    return Finding(distance - noise <= limit, f"labels drifted by {distance:.0%}; {change}")


def flood(evidence: Evidence, limit: float) -> Finding | None:
    """A first build may have any number of classes, unless most of its rows are a class each."""
    if not (count := len(evidence.new_labels)):
        return None
    text = f"{count:,} new labels: {some([repr(label[:40]) for label in evidence.new_labels])}"
    if evidence.first_build_rows is None:
        return Finding(count <= limit, text)
    passes = count <= max(limit, evidence.first_build_rows / 2)
    return Finding(passes, text if passes else f"{text}, for {evidence.first_build_rows:,} rows; check task.label")
