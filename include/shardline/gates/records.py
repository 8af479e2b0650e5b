"""Gates on how many records came, and how many are usable."""

from statistics import median

from shardline.gates.evidence import ENOUGH_ROWS, Evidence, Finding, exceeds

_ENOUGH_DAYS = 3


def rejected(evidence: Evidence, limit: float) -> Finding | None:
    faulty, records = evidence.faulty, evidence.new.records
    if not records:
        return None
    passes = not exceeds(faulty, records, limit)
    text = f"{faulty:,} of {records:,} new records ({faulty / records:.1%}) are malformed or unusable"
    return Finding(passes, text if passes else f"{text}: {evidence.examples_of_faults}")


def unencodable(evidence: Evidence, limit: float) -> Finding | None:
    """Judge the faults that show only once a row meets the chat template."""
    return rejected(evidence, limit) if evidence.faulty else None


def _volume(evidence: Evidence, least: float, most: float) -> Finding | None:
    if evidence.day_records is None or len(evidence.recent) < (_ENOUGH_DAYS if evidence.dated else 1):
        return None
    if (usual := median(day.records for day in evidence.recent)) < ENOUGH_ROWS:
        return None
    text = f"{evidence.day_records:,} records, against {usual:,.0f} before"
    return Finding(least <= evidence.day_records / usual <= most, text)


def too_few(evidence: Evidence, limit: float) -> Finding | None:
    return _volume(evidence, limit, float("inf")) if evidence.complete or not evidence.dated else None


def too_many(evidence: Evidence, limit: float) -> Finding | None:
    return _volume(evidence, 0, limit) if evidence.dated else None


def missing_days(evidence: Evidence, limit: float) -> Finding | None:
    if evidence.missing_days is None:
        return None
    return Finding(evidence.missing_days <= limit, f"{evidence.missing_days:,} days in a row have no files")
