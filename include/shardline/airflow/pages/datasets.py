"""What Airflow's database knows of datasets and their runs."""

import re
from typing import Any, NamedTuple

from airflow.models.asset import TaskOutletAssetReference
from airflow.models.dag import DagModel, DagTag
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from shardline.airflow.credentials import stage_environment
from shardline.airflow.facts import ASSET_GROUP, BROKEN_TAG, facts_in
from shardline.errors import SpecError
from shardline.runners.order import STAGES
from shardline.storage import Store, open_store

_TASKS = ("wait", *STAGES, "announce", "gc")
_XCOMS = ("day", "data_date", "run", "version", "failure")
_RUN_ID = re.compile(r"/(\d{8}T\d{6}-[0-9a-f]{8})$")
_NO_WORD = (
    "This task ended without saying why: its worker was lost, or someone stopped it. "
    "If the worker ran out of memory, give it more, or lower tokenizer.num_proc."
)


class Dataset(NamedTuple):
    """A DAG's id, with the `DatasetFacts` of one dataset that it builds."""

    dag_id: str
    group: str
    name: str
    uri: str | None
    conn_id: str | None
    problem: str | None

    def store(self) -> Store:
        if self.uri is None:
            raise SpecError("Its versions cannot be found until its spec is mended.")
        return open_store(self.uri, stage_environment(self.conn_id))

    @property
    def task_ids(self) -> list[str]:
        return [self.group + name for name in _TASKS]


class Failure(NamedTuple):
    task_id: str
    map_index: int
    message: str
    gated: bool = False
    will_retry: bool = False


class Outcome(NamedTuple):
    """Of one dataset in one run."""

    dataset: Dataset
    run_id: str
    day: str | None
    version: str | None
    failures: list[Failure]
    folder: str | None
    """Where its report is stored."""


def datasets_in(dag_id: str) -> list[Dataset]:
    with create_session() as session:
        stored = SerializedDagModel.get(dag_id, session=session)
        return [Dataset(dag_id, *facts) for facts in facts_in(stored.dag)] if stored else []


def likely_dags() -> list[str]:
    """Those that may build a dataset, and whose files still define them."""
    outlet = TaskOutletAssetReference
    announcing = select(outlet.dag_id).where(outlet.asset.has(group=ASSET_GROUP))
    broken = select(DagTag.dag_id).where(DagTag.name == BROKEN_TAG)
    wanted = or_(DagModel.dag_id.in_(announcing), DagModel.dag_id.in_(broken))
    with create_session() as session:
        return list(session.scalars(select(DagModel.dag_id).where(wanted, ~DagModel.is_stale)))


def failed_runs(dataset: Dataset, among_last: int) -> list[Outcome]:
    runs = select(DagRun.run_id, DagRun.state).filter_by(dag_id=dataset.dag_id).order_by(DagRun.id.desc())
    with create_session() as session:
        failed = [run_id for run_id, state in session.execute(runs.limit(among_last)) if state == "failed"]
    return [outcome for run_id in failed if (outcome := outcome_of(dataset, run_id)).failures]


def outcome_of(dataset: Dataset, run_id: str) -> Outcome:
    with create_session() as session:
        said = _said(session, dataset, run_id)
        columns = TaskInstance.task_id, TaskInstance.map_index, TaskInstance.state
        tasks = session.execute(
            select(*columns).filter_by(dag_id=dataset.dag_id, run_id=run_id).order_by(*columns)
        ).all()
    failures = [
        Failure(
            task_id, index, **said.get((task_id, "failure", index), {"message": _NO_WORD}), will_retry=state != "failed"
        )
        for task_id, index, state in tasks
        if task_id in dataset.task_ids and state in ("failed", "up_for_retry")
    ]
    if not failures and (dataset.group + "publish", -1, "upstream_failed") in tasks:
        message = "This task failed, so the dataset was not built. Its log has the cause."
        failures = [Failure(task_id, index, message) for task_id, index, state in tasks if state == "failed"]
    wait, plan, publish = (dataset.group + name for name in ("wait", "plan", "publish"))
    day = said.get((plan, "data_date", -1)) or said.get((plan, "day", -1)) or said.get((wait, "day", -1))
    run, version = said.get((plan, "run", -1)), said.get((publish, "version", -1))
    folder = version and f"versions/{version}"
    if any(failure.gated for failure in failures) and (planned := _RUN_ID.search(str(run))):
        folder = f"failed/{planned[1]}"
    return Outcome(dataset, run_id, day, version, failures, folder)


def _said(session: Session, dataset: Dataset, run_id: str) -> dict[tuple[str, str, int], Any]:
    query = select(XComModel).filter_by(dag_id=dataset.dag_id, run_id=run_id)
    query = query.where(XComModel.task_id.in_(dataset.task_ids), XComModel.key.in_(_XCOMS))
    return {(row.task_id, row.key, row.map_index): XComModel.deserialize_value(row) for row in session.scalars(query)}
