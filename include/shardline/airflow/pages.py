"""The plugin's pages. Plugin routes are open by default, so each of these asks for a login and for access to the DAG.

A request names only a DAG and a version. Where the dataset lies comes from that DAG's own Asset.
"""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.models.asset import AssetModel, TaskOutletAssetReference
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse
from sqlalchemy import select

from shardline.airflow.credentials import stage_environment
from shardline.catalog.pointer import read_pointer, require_pointer
from shardline.catalog.version import VERSION_ID, manifests, version_ids
from shardline.errors import ShardlineError
from shardline.report.rendering import render
from shardline.storage import Store, open_store

_VERSIONS_SHOWN = 14
# Whoever can write to a dataset's storage must not thereby run script in Airflow's origin.
_NO_SCRIPT = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}

app = FastAPI(openapi_url=None)


class _Dataset(NamedTuple):
    dag_id: str
    group: str
    """What the ids of its tasks start with."""
    name: str
    uri: str
    conn_id: str | None

    def store(self) -> Store:
        return open_store(self.uri, stage_environment(self.conn_id))


def _datasets() -> list[_Dataset]:
    outlet = TaskOutletAssetReference
    query = (
        select(outlet.dag_id, outlet.task_id, AssetModel.name, AssetModel.extra)
        .join(AssetModel)
        .order_by(AssetModel.name)
    )
    with create_session() as session:
        found = session.execute(query).all()
    return [
        _Dataset(dag_id, task_id.removesuffix("announce"), name, **extra["shardline"])
        for dag_id, task_id, name, extra in found
        if "shardline" in (extra or {}) and task_id.endswith("announce")
    ]


@app.get("/")
def datasets_page(request: Request, user: GetUserDep) -> HTMLResponse:
    def may_see(dataset: _Dataset) -> bool:
        try:
            requires_access_dag("GET", param_dag_id=dataset.dag_id)(request, user)
        except HTTPException:
            return False
        return True

    described = [dataset._asdict() | _history(dataset) for dataset in filter(may_see, _datasets())]
    message = None if described else "No DAG that you may see builds a dataset."
    return HTMLResponse(render("datasets.html", datasets=described, message=message), headers=_NO_SCRIPT)


def _history(dataset: _Dataset) -> dict[str, Any]:
    from shardline.report.charts import trend

    try:
        store = dataset.store()
        latest = require_pointer(store, read_pointer(store)).version
        versions = manifests(store, sorted({latest, *version_ids(store)[-_VERSIONS_SHOWN:]}))
        (current,) = (version for version in versions if version.id == latest)
    except Exception as error:  # one dataset out of reach must not hide the others
        return {"latest": None, "problem": str(error) if isinstance(error, ShardlineError) else "It cannot be read."}
    hours = (datetime.now(UTC) - current.planned_at).total_seconds() / 3600
    age = f"{hours * 60:.0f} min" if hours < 1 else f"{hours:.0f} h" if hours < 48 else f"{hours / 24:.0f} days"
    return {"latest": current, "versions": versions, "age": age, "trend": trend([v.rows.kept for v in versions[::-1]])}


@app.get("/dags/{dag_id}/report", dependencies=[Depends(requires_access_dag("GET"))])
def report_page(dag_id: str, dataset: str | None = None, version: str = "", run: str = "") -> HTMLResponse:
    message = "There is no report here. A run has one once it has published a dataset, or failed a gate."
    for each in _datasets():
        if each.dag_id == dag_id and dataset in (None, each.name) and (folder := _report_folder(each, version, run)):
            try:
                if page := each.store().read(f"{folder}/report.html"):
                    return HTMLResponse(page, headers=_NO_SCRIPT)
            except ShardlineError as error:
                message = str(error)
    return HTMLResponse(render("datasets.html", datasets=[], message=message), 404, _NO_SCRIPT)


def _report_folder(dataset: _Dataset, version: str, run: str) -> str | None:
    def pulled(task: str, key: str) -> Any:
        with create_session() as session:
            place = {"dag_id": dataset.dag_id, "run_id": run, "task_id": dataset.group + task, "key": key}
            row = session.scalars(select(XComModel).filter_by(**place)).first()
            return row and XComModel.deserialize_value(row)

    # A run id in a URL that nobody quoted has had its "+" read as a space.
    run = run.replace(" ", "+")
    if VERSION_ID.fullmatch(version := version or str(pulled("publish", "version"))):
        return f"versions/{version}"
    planned = re.search(r"/(\d{8}T\d{6}-[0-9a-f]{8})$", str(pulled("plan", "run")))
    return planned and f"failed/{planned[1]}"
