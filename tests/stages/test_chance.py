"""The drift gates, on feeds of 100 rows a day."""

import random
from collections import Counter
from datetime import date

import pytest

from shardline.gates import labels, tokens
from shardline.gates.evidence import Evidence, NewLabels, Tally
from shardline.spec.gates import Gates

LIMITS, DAY = Gates(), date(2026, 1, 1)


def day_of(rng, weights):
    return Tally(classes=Counter(f"c{number}" for number in rng.choices(range(len(weights)), weights, k=100)))


@pytest.mark.parametrize(("classes", "skew"), [(2, 0), (20, 0), (77, 0), (300, 1), (1000, 0)])
@pytest.mark.slow
def test_a_steady_feed_passes_for_a_year(classes, skew):
    rng, weights = random.Random(classes), [rank**-skew for rank in range(1, classes + 1)]
    days, seen = [], Counter()
    for _ in range(365):
        today = day_of(rng, weights)
        new = NewLabels([label for label in today.classes if label not in seen], 100, list(seen), list(seen.values()))
        evidence = Evidence(DAY, today, recent=days[-7:], new_labels=new)
        assert labels.flood(evidence, LIMITS.max_new_labels).passes
        assert not days or labels.drift(evidence, LIMITS.max_label_drift).passes
        days.append(today)
        seen += today.classes


@pytest.mark.parametrize("classes", [20, 77, 300])
@pytest.mark.parametrize("shift", ["one class takes most rows", "a fifth of the classes take all"])
def test_a_real_shift_fails(classes, shift):
    rng = random.Random(classes)
    recent = [day_of(rng, [1] * classes) for _ in range(7)]
    weights = [2 * classes] + [1] * classes if shift.startswith("one") else [1] * (classes // 5)
    assert not labels.drift(Evidence(DAY, day_of(rng, weights), recent=recent), LIMITS.max_label_drift).passes


def test_rare_long_examples_are_no_drift():
    rng, days = random.Random(0), []
    for _ in range(365):
        lengths = rng.choices([20, 8000], [199, 1], k=100)
        today = Tally(examples=100, tokens=sum(lengths), squares=sum(length**2 for length in lengths))
        assert not days or tokens.length_drift(Evidence(DAY, today, recent=days[-7:]), LIMITS.max_length_drift).passes
        days.append(today)
