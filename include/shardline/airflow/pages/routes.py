"""Plugin routes are open by default, so each of these asks for a login and for access to the DAG.

A request names only a DAG and a version or a run. Where the dataset lies comes from that DAG.
"""

from codecs import BOM_UTF8
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any
from urllib.parse import urlencode

from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse

from shardline.airflow.pages import patience
from shardline.airflow.pages.datasets import Dataset, Outcome, datasets_in, failed_runs, likely_dags, outcome_of
from shardline.airflow.pages.history import History, history_of
from shardline.airflow.pages.responses import BASE, HEADERS, around_report, page
from shardline.catalog.version import VERSION_ID, read_manifest
from shardline.report.charts import trend
from shardline.report.spreadsheet import rejects_csv

_IN_OVERVIEW, _ON_A_PAGE = 7, 30
_SECONDS_AMONG_OTHERS, _SECONDS_ALONE = 5, 20
_MAY_READ_DAG = [Depends(requires_access_dag("GET"))]

app = FastAPI(openapi_url=None)


@app.exception_handler(HTTPException)
def refusal(request: Request, error: HTTPException) -> Response:
    if error.status_code == 401 and "text/html" in request.headers.get("accept", ""):
        wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(f"{BASE}/api/v2/auth/login?{urlencode({'next': wanted})}", headers=HEADERS)
    messages = {401: "Log in to Airflow first.", 403: "You may not see this DAG, or your login is no longer valid."}
    message = messages.get(error.status_code, error.detail)
    return page("message.html", error.status_code, title="Nothing to show", message=message)


@app.exception_handler(patience.Unreadable)
def unreadable(_: Request, error: patience.Unreadable) -> Response:
    return page("message.html", 503, title="This dataset cannot be read", message=str(error))


@app.get("/")
def overview(request: Request, user: GetUserDep) -> Response:
    def may_see(dag_id: str) -> bool:
        try:
            requires_access_dag("GET", param_dag_id=dag_id)(request, user)
        except HTTPException:
            return False
        return True

    found = [dataset for dag_id in filter(may_see, likely_dags()) for dataset in datasets_in(dag_id)]
    found.sort(key=lambda dataset: (dataset.name, dataset.dag_id))
    reading = [patience.begin(_SECONDS_AMONG_OTHERS, history_of, dataset, 0, _IN_OVERVIEW) for dataset in found]
    cards = [_card(dataset, history, _IN_OVERVIEW) for dataset, history in zip(found, reading, strict=True)]
    return page("datasets.html", cards=cards, start=None)


@app.get("/dags/{dag_id}/versions", dependencies=_MAY_READ_DAG)
def versions(dag_id: str, dataset: str = "", start: Annotated[int, Query(ge=0)] = 0) -> Response:
    chosen = _datasets(dag_id, dataset)[0]
    history = patience.begin(_SECONDS_ALONE, history_of, chosen, start, start + _ON_A_PAGE)
    return page("datasets.html", cards=[_card(chosen, history, _ON_A_PAGE)], start=start, step=_ON_A_PAGE)


def _card(dataset: Dataset, reading: Callable[[], History], runs: int) -> dict[str, Any]:
    card = {"dataset": dataset, "failed": failed_runs(dataset, runs), "history": None, "problem": None}
    try:
        history = reading()
    except patience.Unreadable as error:
        return card | {"problem": str(error)}
    rows = [version.rows.kept for version in reversed(history.versions)]
    return card | {"history": history, "trend": trend(rows) if rows[1:] else ""}


@app.get("/dags/{dag_id}/report", dependencies=_MAY_READ_DAG)
def report(dag_id: str, dataset: str = "", version: str = "", run: str = "", task: str = "") -> Response:
    shown, others = _chosen(dag_id, dataset, version, run, task)
    stored, problem = None, None
    try:
        stored = shown.folder and patience.begin(_SECONDS_ALONE, _read, shown.dataset, f"{shown.folder}/report.html")()
    except patience.Unreadable as error:
        problem = str(error)
    if not (stored or problem or shown.run_id):
        raise HTTPException(404, "There is no such version. It may have expired.")
    values = {
        "dataset": shown.dataset,
        "shown": shown,
        "others": others,
        "problem": problem,
        "has_report": bool(stored),
    }
    return around_report(stored or None, **values)


@app.get("/dags/{dag_id}/rejects.csv", dependencies=_MAY_READ_DAG)
def rejects(dag_id: str, dataset: str = "", version: str = "", run: str = "", task: str = "") -> Response:
    shown, _ = _chosen(dag_id, dataset, version, run, task)
    parts: Any = None
    if shown.folder and shown.folder.startswith("failed/"):
        stored = patience.begin(_SECONDS_ALONE, _read, shown.dataset, f"{shown.folder}/rejects.csv")()
        parts = stored and [stored]
    elif (
        shown.version
        and (files := patience.begin(_SECONDS_ALONE, _reject_files, shown.dataset, shown.version)()) is not None
    ):
        parts = rejects_csv(shown.dataset.store(), files)
    if not parts:
        raise HTTPException(404, "There is no list of records here. It may have expired.")
    headers = HEADERS | {"Content-Disposition": 'attachment; filename="rejects.csv"'}
    # Without the mark, Excel garbles UTF-8.
    return StreamingResponse(chain([BOM_UTF8], parts), headers=headers, media_type="text/csv")


def _read(dataset: Dataset, key: str) -> bytes | None:
    return dataset.store().read(key)


def _reject_files(dataset: Dataset, version: str) -> Any:
    manifest = read_manifest(dataset.store(), version)
    return manifest and manifest.rejects


def _datasets(dag_id: str, name: str) -> list[Dataset]:
    if not (found := [dataset for dataset in datasets_in(dag_id) if name in ("", dataset.name)]):
        raise HTTPException(404, "This DAG builds no such dataset." if name else "This DAG builds no dataset.")
    return found


def _chosen(dag_id: str, name: str, version: str, run: str, task: str) -> tuple[Outcome, list[Outcome]]:
    """That of the given task or else the first that failed, and all that the run has."""
    found = _datasets(dag_id, name)
    if not run:
        if not VERSION_ID.fullmatch(version):
            raise HTTPException(404, "There is no such version.")
        return Outcome(found[0], "", None, version, [], f"versions/{version}"), []
    # A run id in a URL that nobody quoted has had its "+" read as a space.
    outcomes = [outcome_of(dataset, run.replace(" ", "+")) for dataset in found]
    return min(outcomes, key=lambda each: (task not in each.dataset.task_ids, not each.failures)), outcomes
