"""Fails a run whose pool does not exist. Airflow would leave its tasks `scheduled` for ever.

A task cannot ask about pools, so the scheduler looks as it starts the run, and leaves word in the run's conf.
"""

import shlex
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk import Context

from shardline.airflow.facts import facts_in
from shardline.errors import SpecError

_MISSING = "shardline_missing_pools"


@hookimpl
def on_dag_run_running(dag_run: Any, msg: str) -> None:
    from airflow.models.pool import Pool
    from sqlalchemy import select
    from sqlalchemy.orm import object_session

    dag = dag_run.get_dag()
    wanted = {dag.get_task(f"{facts.group}tokenize").pool for facts in facts_in(dag)}
    if wanted and (session := object_session(dag_run)):
        missing = sorted(wanted.difference(session.scalars(select(Pool.pool))))
        conf = {name: value for name, value in (dag_run.conf or {}).items() if name != _MISSING}
        if missing or conf != (dag_run.conf or {}):
            dag_run.conf = conf | ({_MISSING: missing} if missing else {})


def require_pools(context: Context) -> None:
    for pool in (context["dag_run"].conf or {}).get(_MISSING, []):
        raise SpecError(
            f"The Airflow pool {pool!r} does not exist. Create it, with a slot per GPU worker, and clear this run: "
            f"airflow pools set {shlex.quote(pool)} 1 'GPU tokenizing'"
        )
