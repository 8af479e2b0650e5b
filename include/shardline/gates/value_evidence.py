"""Sets the values of each day's new rows beside those of the days before it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

from shardline.artifacts.run import SourceRun
from shardline.catalog.manifest import UnitRecord
from shardline.gates.daily_evidence import RECENT_DAYS, changed_days, comparable_files, replaced_days
from shardline.gates.evidence import Evidence, Values


def value_evidence(run: SourceRun, units: Sequence[UnitRecord]) -> list[Evidence]:
    """Days that are not published yet count as recent too, or a first build could join two scales."""
    files, now = comparable_files(run), _by_day(units)
    published = _by_day(run.base.units if run.base and files else ())
    changed, replaced = changed_days(run, files), replaced_days(run)
    history, evidence = now | published, []
    for day in sorted(changed, key=lambda each: each or date.min):
        earlier = sorted(each for each in history if each and each < day)[-RECENT_DAYS:] if day else []
        # Where files were only added to a day, its published rows must not dilute theirs.
        before = [] if day in replaced else published.get(day, [])
        recent = [unit for each in earlier for unit in history[each]] or published.get(day, [])
        new, own = _total(now.get(day, [])), now.get(day, [])
        new.subtract(_total(before))
        values = Values(new, _total(recent), _doubtful_rows(own, before) if before else 0)
        evidence.append(Evidence(day or run.plan.data_date, values=values))
    return evidence


def _by_day(units: Iterable[UnitRecord]) -> dict[date | None, list[UnitRecord]]:
    days = defaultdict(list)
    for unit in units:
        days[unit.day].append(unit)
    return dict(days)


def _total(units: Iterable[UnitRecord]) -> Counter[float]:
    return sum((Counter(unit.tokens.values) for unit in units), Counter[float]())


def _doubtful_rows(now: list[UnitRecord], before: list[UnitRecord]) -> float:
    """How far the difference of the two may be off, by rounding and by published rows that have gone since."""
    from shardline.labels.distribution import POINTS  # and so Numba

    rounded = sum(unit.rows.kept for unit in now if unit not in before and len(unit.tokens.values) > POINTS / 2)
    aside_now, aside_before = (sum(unit.rows.read - unit.rows.kept for unit in units) for units in (now, before))
    return rounded / POINTS + abs(aside_now - aside_before)
