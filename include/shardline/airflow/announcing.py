"""Tells the dataset's consumers of `latest`."""

from typing import Any, override

from airflow.sdk import Asset, Context
from airflow.sdk.exceptions import AirflowSkipException

from shardline.airflow.stage_operator import StageOperator


class AnnounceOperator(StageOperator):
    """Updates the Asset, unless its last event is of what is `latest` now. Who moved `latest` does not matter.

    Airflow stores the event as the task ends, so with one such task at a time events come in the order of the moves.
    """

    stage = "latest"

    def __init__(self, *, asset: Asset | None, uri: str | None, **kwargs: Any) -> None:
        assets = [asset] if asset else []
        kwargs |= {"inlets": assets, "outlets": assets, "max_active_tis_per_dag": 1}
        super().__init__(**kwargs)
        self.uri = uri

    @override
    def work(self, context: Context) -> None:
        if not (self.outlets and self.uri):
            raise AirflowSkipException("The spec is broken, so it is not known where the dataset is.")
        (asset,) = self.outlets
        last_events = context["inlet_events"][asset].ascending(False).limit(1)
        announced = [(event.extra or {}).get("version") for event in last_events]
        if not (latest := self.run_stage(self.uri)) or [latest["version"]] == announced:
            raise AirflowSkipException(f"latest stays at {latest['version']}" if latest else "Nothing is published.")
        context["outlet_events"][asset].extra = latest
