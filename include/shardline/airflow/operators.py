"""One operator per stage. They hand each other a URI and batch numbers, never data."""

import time
from datetime import timedelta
from typing import Any, ClassVar, override
from urllib.parse import urlencode

from airflow.sdk import Asset, BaseOperator, BaseOperatorLink, Context, conf
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from shardline.airflow.child import StageProcess
from shardline.airflow.credentials import stage_environment
from shardline.airflow.days import day_of_run
from shardline.airflow.pools import require_pools


class _StageOperator(BaseOperator):
    stage: ClassVar[str]
    ui_color = "#d8ecf3"

    def __init__(self, *, conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conn_id = conn_id
        self._child: StageProcess | None = None

    def _run_stage(self, uri: str, **request: object) -> dict[str, Any]:
        self._child = StageProcess(self.log, stage_environment(self.conn_id))
        return self._child.run(stage=self.stage, uri=uri, **request)

    @override
    def on_kill(self) -> None:
        if self._child:
            self._child.kill()


class WaitOperator(_StageOperator):
    """Waits for the day's files, deferred between looks. Only a scheduled run waits: other days are over."""

    stage = "wait"

    def __init__(self, *, spec_path: str, minutes: float, poll_seconds: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec_path, self.minutes, self.poll_seconds = spec_path, minutes, poll_seconds

    @override
    def execute(self, context: Context) -> None:
        if context["dag_run"].run_type == "scheduled" and (day := day_of_run(context, dated=True)):
            self.look(context, day.isoformat(), time.time() + 60 * self.minutes)

    def look(self, context: Context, day: str, deadline: float, event: object = None) -> None:
        from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger

        if not (awaited := " and ".join(self._run_stage(self.spec_path, day=day)["awaited"])):
            return
        if (left := deadline - time.time()) <= 0:
            raise AirflowFailException(
                f"Waited {self.minutes:g} minutes for {awaited}. Clear this task once they are there, "
                "or mark it successful to build without them."
            )
        self.log.info("Waiting for %s", awaited)
        trigger = TimeDeltaTrigger(timedelta(seconds=min(self.poll_seconds, left)))
        self.defer(trigger=trigger, method_name="look", kwargs={"day": day, "deadline": deadline})


class GcOperator(_StageOperator):
    """Deletes what the spec's `airflow.gc` does not keep. While another build runs, it does nothing."""

    stage = "gc"

    def __init__(self, *, spec_path: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec_path = spec_path

    @override
    def execute(self, context: Context) -> dict[str, Any]:
        return self._run_stage(self.spec_path)


class PlanOperator(_StageOperator):
    """Pushes the run's URI as `run`, and returns the batches to clean."""

    stage = "plan"

    def __init__(self, *, spec_path: str, dated: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec_path = spec_path
        self.dated = dated

    @override
    def execute(self, context: Context) -> list[int]:
        require_pools(context)
        day = day_of_run(context, self.dated)
        planned = self._run_stage(self.spec_path, day=day and day.isoformat())
        context["ti"].xcom_push("run", planned["run"])
        return list(range(planned["batches"]))


class _RunOperator(_StageOperator):
    """A stage of the run that the task `plan_task_id` started."""

    def __init__(self, *, plan_task_id: str, batch: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan_task_id = plan_task_id
        self.batch = batch

    def _continue_run(self, context: Context) -> dict[str, Any]:
        # Pulled here, not templated: Jinja must not see a URI, which is the user's text.
        return self._run_stage(context["ti"].xcom_pull(self.plan_task_id, key="run"), batch=self.batch)

    @override
    def execute(self, context: Context) -> Any:
        return self._continue_run(context) or None


class CleanOperator(_RunOperator):
    stage = "clean"


class SelectOperator(_RunOperator):
    """Returns the batches to tokenize."""

    stage = "select"

    @override
    def execute(self, context: Context) -> list[int]:
        return list(range(self._continue_run(context)["batches"]))


class TokenizeOperator(_RunOperator):
    stage = "tokenize"


class CheckOperator(_RunOperator):
    stage = "check"


class ReportLink(BaseOperatorLink):
    name = "Report"

    @override
    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        base = conf.get("api", "base_url", fallback="").rstrip("/")
        return f"{base}/shardline/dags/{ti_key.dag_id}/report?{urlencode({'run': ti_key.run_id})}"


class PublishOperator(_RunOperator):
    """Returns the summary that `shardline build --json` prints."""

    stage = "publish"
    operator_extra_links = (ReportLink(),)

    @override
    def execute(self, context: Context) -> dict[str, Any]:
        summary = self._continue_run(context)
        context["ti"].xcom_push("version", summary["version"])
        return summary


class AnnounceOperator(BaseOperator):
    """Updates the dataset's Asset, or is skipped if `latest` did not move."""

    def __init__(self, *, publish_task_id: str, asset: Asset, **kwargs: Any) -> None:
        super().__init__(outlets=[asset], **kwargs)
        self.publish_task_id = publish_task_id

    @override
    def execute(self, context: Context) -> None:
        summary = context["ti"].xcom_pull(self.publish_task_id)
        if not summary["moved_latest"]:
            raise AirflowSkipException(f"latest stays at {summary['latest']}")
        weights = summary["class_weights"] or {"labels": [], "weights": []}
        context["outlet_events"][self.outlets[0]].extra = {
            **{name: summary[name] for name in ("uri", "version", "data_date", "rows", "splits", "tokens")},
            "labels": weights["labels"],
            "class_weights": weights["weights"],
        }


class BrokenSpecOperator(BaseOperator):
    """Stands in for a dataset whose spec cannot be read, so that its night fails instead of not happening."""

    def __init__(self, *, problem: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.problem = problem

    @override
    def execute(self, context: Context) -> None:
        raise AirflowFailException(self.problem)
