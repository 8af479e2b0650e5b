"""The gate on the numbers that new rows are labelled with."""

import math
from collections import Counter
from itertools import accumulate

from shardline.gates.evidence import Evidence, Finding, Values
from shardline.wording import counted

_LEAST_ROWS = 10
_STAND_INS = (-1, -99, -100, -999, -9999, -99999)
_LEAST_OTHER_VALUES = 5
_CRITICAL = math.sqrt(math.log(2 / 1e-5) / 2)
"""Kolmogorov and Smirnov's bound, which chance passes once in 100,000 nights."""


def drift(evidence: Evidence, limit: float) -> Finding | None:
    """The largest gap between the shares of new and of recent rows that lie below any value.

    A change of scale moves no zero and parts the signs, so the sizes of the other values are compared too.
    """
    if not (values := evidence.values):
        return None
    if stand_in := _stand_in(values):
        return Finding(
            False,
            f"{counted(values.new[stand_in], 'row')} with the label {stand_in:g}, and no other is below 0. If it means "
            "no label, add it to task.unlabelled, and take a split that has no other out of source.splits",
        )
    findings = []
    for name, new, old in (
        ("values", values.new, values.recent),
        ("the sizes of values other than 0", _sizes(values.new), _sizes(values.recent)),
    ):
        if min(new.total(), old.total()) < _LEAST_ROWS:
            continue
        gap, noise = _largest_gap(new, old), math.sqrt(1 / new.total() + 1 / old.total())
        passes = gap - values.doubtful_rows / new.total() <= max(limit + noise, _CRITICAL * noise)
        text = f"{name} drifted by {min(gap, 1):.0%}; most are {_bulk(new)}, against {_bulk(old)} lately"
        findings.append(Finding(passes, text))
    return min(findings, key=lambda finding: finding.passes, default=None)


def _stand_in(values: Values) -> float | None:
    """A new value that is usual for "no label" and lies off the scale of the others, as in GLUE's test files."""
    others = values.new + values.recent
    negative = [value for value in others if value < 0]
    if len(negative) != 1 or (value := negative[0]) not in _STAND_INS or values.recent[value]:
        return None
    rows = others.pop(value)
    if len(others) < _LEAST_OTHER_VALUES:
        return None
    # Among whole numbers, such as votes, -1 may be the next one down.
    is_next = value == -1 and not any(other % 1 for other in others)
    return None if is_next and rows < max(_LEAST_ROWS, 2 * max(others.values())) else value


def _sizes(counts: Counter[float]) -> Counter[float]:
    return Counter({abs(value): counts[value] + counts[-value] for value in counts if value})


def _shares_up_to(counts: Counter[float], points: list[float]) -> list[float]:
    total = counts.total()
    return [rows / total for rows in accumulate(counts[point] for point in points)]


def _largest_gap(new: Counter[float], old: Counter[float]) -> float:
    points = sorted({*new, *old})
    return max(abs(a - b) for a, b in zip(_shares_up_to(new, points), _shares_up_to(old, points), strict=True))


def _bulk(counts: Counter[float]) -> str:
    shares = dict(zip(points := sorted(counts), _shares_up_to(counts, points), strict=True))
    low, high = (next(point for point in points if shares[point] >= share) for share in (0.05, 0.95))
    return f"from {low:g} to {high:g}"
