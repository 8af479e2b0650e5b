"""A build that would move published rows between splits needs the user's word."""

from shardline.errors import SpecError
from shardline.frozen import key_of
from shardline.stages.run import Run

_ROWS = "the stratified rows"


def _split_settings(run: Run) -> dict[str, object]:
    """All that decides a row's split, besides the row."""
    spec, split = run.spec, run.spec.split
    settings: dict[str, object] = {
        "source.splits": sorted(spec.source.splits or []),
        "split.from_date": {name: day.isoformat() for name, day in sorted(split.from_date.items())},
        "split.date_column": split.date_column,
    }
    if spec.ratios["train"] < 1:
        settings |= {
            "split.ratios": spec.ratios,
            "split.seed": split.seed,
            "split.group_by": split.group_by,
            "the task's text columns": None if split.group_by else spec.task.prompt_columns,
            "split.stratify": split.stratify,
        }
    return {name: value for name, value in settings.items() if value not in (None, [], {}) and value is not False}


def require_consent(run: Run, cleaned: bool) -> dict[str, object]:
    """Returns the settings for the manifest. They are complete only once the input is `cleaned`."""
    settings, before = _split_settings(run), dict(run.base.split_settings) if run.base else {}
    if not cleaned:
        before.pop(_ROWS, None)
    elif run.spec.split.stratify:  # each row's split then depends on every other row
        rules = run.spec.clean.dedupe, run.spec.clean.on_conflict, run.spec.split.near_copies
        settings[_ROWS] = key_of(rules, [unit.fingerprints for unit, _ in run.units])
    changed = sorted(name for name in before | settings if before.get(name) != settings.get(name))
    if changed and run.base and run.spec.split.resplit_after != run.base.id:
        raise SpecError(
            f"Changed since version {run.base.id}: {', '.join(changed)}. Rows would move between splits, so models "
            "trained on earlier versions would have seen the new test rows. Undo the change, use a new output.uri, "
            f"or consent by setting split.resplit_after to {run.base.id}."
        )
    return settings
