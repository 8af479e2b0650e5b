"""Puts a run's data date into its note as the run ends, beside whatever people wrote there.

The scheduler does it, since a task can replace the note but is never shown it.
"""

import re
from typing import Any

from airflow.listeners import hookimpl

from shardline.airflow.facts import facts_in

_OURS = re.compile(r"^Data date: \d{4}-\d\d-\d\d(, \d{4}-\d\d-\d\d)*$", re.MULTILINE)
_LONGEST_NOTE = 1000


def with_days(note: str, days: set[str]) -> str:
    line = f"Data date: {', '.join(sorted(days))}"
    dated = _OURS.sub(line, note) if _OURS.search(note) else f"{line}\n\n{note}".strip()
    return dated if len(dated) <= _LONGEST_NOTE else note


@hookimpl
def on_dag_run_success(dag_run: Any, msg: str) -> None:
    _note_days(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: Any, msg: str) -> None:
    _note_days(dag_run)


def _note_days(run: Any) -> None:
    from airflow.models.xcom import XComModel
    from sqlalchemy import select
    from sqlalchemy.orm import object_session

    ours = [facts.group + task for facts in facts_in(run.get_dag()) for task in ("wait", "plan")]
    if ours and (session := object_session(run)):
        query = select(XComModel).filter_by(dag_id=run.dag_id, run_id=run.run_id)
        query = query.where(XComModel.task_id.in_(ours), XComModel.key.in_(("day", "data_date")))
        if days := {day for row in session.scalars(query) if (day := XComModel.deserialize_value(row))}:
            run.note = with_days(run.note or "", days)
