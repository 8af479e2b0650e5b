"""What the operators share: running a stage, and saying why it failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, override
from urllib.parse import quote, urlencode

from airflow.sdk import BaseOperator, BaseOperatorLink, Context, conf
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowTaskTimeout

from shardline.airflow.child import StageFailure, StageProcess
from shardline.airflow.credentials import stage_environment
from shardline.errors import EXIT_PERMANENT, ShardlineError
from shardline.wording import printable


class ReportLink(BaseOperatorLink):
    name = "Report"

    @override
    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        base = conf.get("api", "base_url", fallback="").rstrip("/")
        query = urlencode({"run": ti_key.run_id, "task": ti_key.task_id})
        return f"{base}/shardline/dags/{quote(ti_key.dag_id)}/report?{query}"


class StageOperator(BaseOperator):
    stage: ClassVar[str]
    ui_color = "#d8ecf3"
    operator_extra_links = (ReportLink(),)

    def __init__(self, *, spec_path: str, conn_id: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec_path, self.conn_id = spec_path, conn_id
        self._child: StageProcess | None = None

    def work(self, context: Context) -> Any:
        raise NotImplementedError

    @override
    def execute(self, context: Context) -> Any:
        with self.explained(context):
            return self.work(context)

    def run_stage(self, uri: str, **request: object) -> dict[str, Any]:
        self._child = StageProcess(self.log, stage_environment(self.conn_id))
        return self._child.run(stage=self.stage, uri=uri, **request)

    @override
    def on_kill(self) -> None:
        if self._child:
            self._child.kill()

    @contextmanager
    def explained(self, context: Context) -> Iterator[None]:
        """Ends the log with the reason, and leaves it for the run's page. A permanent failure is not retried."""
        try:
            yield
        except AirflowTaskTimeout:
            limit = "Raise airflow.timeout_minutes, or lower airflow.task_mb to spread the work."
            self._leave_word(context, f"This task took longer than {self.execution_timeout}. {limit}")
            raise
        except ShardlineError as error:
            self._leave_word(context, message := printable(str(error)), isinstance(error, StageFailure) and error.gated)
            raise (AirflowFailException if error.exit_code == EXIT_PERMANENT else AirflowException)(message) from None

    def _leave_word(self, context: Context, message: str, gated: bool = False) -> None:
        context["ti"].xcom_push("failure", {"message": message, "gated": gated})
        for line in message.split("\n"):
            self.log.error("%s", line)
        self.log.info("::group::Traceback")  # the UI folds what follows
