"""Registered with Airflow by the package's entry point, or by plugins/ where the package is not installed."""

from typing import Any
from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk import conf

from shardline.airflow import notes, pools
from shardline.airflow.timetable import DataDays


async def _pages(scope: Any, receive: Any, send: Any) -> None:
    # Every task loads plugins too, and should not pay for the API server's imports.
    from shardline.airflow.pages.routes import app

    await app(scope, receive, send)


_BASE = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")


class ShardlinePlugin(AirflowPlugin):
    name = "shardline"
    timetables = [DataDays]
    listeners = [notes, pools]
    fastapi_apps = [{"app": _pages, "url_prefix": "/shardline", "name": "Shardline"}]
    external_views = [
        {"name": "Datasets", "href": f"{_BASE}/shardline/", "destination": "nav", "url_route": "datasets"},
        {
            "name": "Dataset report",
            "href": f"{_BASE}/shardline/dags/{{DAG_ID}}/report?run={{RUN_ID}}",
            "destination": "dag_run",
            "url_route": "dataset-report",
        },
    ]
