"""One operator per stage. They hand each other a URI and batch numbers, never data."""

import time
from datetime import timedelta
from typing import Any, override
from zoneinfo import ZoneInfo

from airflow.sdk import Context

from shardline.airflow.days import day_of_run
from shardline.airflow.pools import require_pools
from shardline.airflow.stage_operator import StageOperator
from shardline.errors import InputError, SpecError


class _DatedOperator(StageOperator):
    def __init__(self, *, dated: bool, zone: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dated, self.zone = dated, zone

    def _day(self, context: Context) -> str | None:
        day = day_of_run(context, self.dated, ZoneInfo(self.zone) if isinstance(self.zone, str) else self.zone)
        context["ti"].xcom_push("day", written := day.isoformat() if day else None)
        return written


class WaitOperator(_DatedOperator):
    """Waits for the day's files, deferred between looks. Only a scheduled run waits: other days are over."""

    stage = "wait"

    def __init__(self, *, minutes: float, poll_seconds: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.minutes, self.poll_seconds = minutes, poll_seconds

    @override
    def work(self, context: Context) -> None:
        if context["dag_run"].run_type == "scheduled" and (day := self._day(context)):
            self._look(day, time.time() + 60 * self.minutes)

    def look(self, context: Context, day: str, deadline: float, event: object = None) -> None:
        with self.explained(context):
            self._look(day, deadline)

    def _look(self, day: str, deadline: float) -> None:
        from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger

        if not (awaited := " and ".join(self.run_stage(self.spec_path, day=day)["awaited"])):
            return
        if (left := deadline - time.time()) <= 0:
            raise InputError(
                f"Waited {self.minutes:g} minutes for {awaited}. Clear this task once they are there, "
                "or mark it successful to build without them."
            )
        self.log.info("Waiting for %s", awaited)
        trigger = TimeDeltaTrigger(timedelta(seconds=min(self.poll_seconds, left)))
        self.defer(trigger=trigger, method_name="look", kwargs={"day": day, "deadline": deadline})


class GcOperator(StageOperator):
    """Deletes what the spec's `airflow.gc` does not keep. While another build runs, it does nothing."""

    stage = "gc"

    @override
    def work(self, context: Context) -> dict[str, Any]:
        return self.run_stage(self.spec_path)


class PlanOperator(_DatedOperator):
    """Pushes the run's URI as `run` and the day that it was given as `day`, and returns the batches to clean."""

    stage = "plan"

    def __init__(self, *, problem: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.problem = problem

    @override
    def work(self, context: Context) -> list[int]:
        if self.problem:
            raise SpecError(self.problem)
        require_pools(context)
        planned = self.run_stage(self.spec_path, day=self._day(context))
        context["ti"].xcom_push("run", planned["run"])
        context["ti"].xcom_push("data_date", planned["data_date"])
        return list(range(planned["batches"]))


class _RunOperator(StageOperator):
    """A stage of the run that the task `plan_task_id` started."""

    def __init__(self, *, plan_task_id: str, problem: str | None, batch: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan_task_id, self.problem = plan_task_id, problem
        self.batch = batch

    def _continue_run(self, context: Context) -> dict[str, Any]:
        # Pulled here, not templated: Jinja must not see a URI, which is the user's text.
        task = context["ti"]
        if not (run := task.xcom_pull(self.plan_task_id, key="run")):
            raise SpecError(f"{self.plan_task_id} has not run. Clear it, with the tasks that follow it.")
        obstacle = self.problem  # to planning anew, which takes the right spec and the right day
        if not (obstacle or task.xcom_pull(self.plan_task_id, key="data_date")):
            obstacle = f"{self.plan_task_id} did not record its day. Clear it, with the tasks that follow it."
        if (again := task.try_number > 1) and obstacle:
            raise SpecError(obstacle)
        order = {
            "spec_path": self.spec_path,
            "day": task.xcom_pull(self.plan_task_id, key="day"),
            "backfill": context["dag_run"].run_type == "backfill",
            "again": again,
            "can_replan": not obstacle,
        }
        return self.run_stage(run, batch=self.batch, order=order)

    @override
    def work(self, context: Context) -> Any:
        return self._continue_run(context) or None


class CleanOperator(_RunOperator):
    stage = "clean"


class SelectOperator(_RunOperator):
    """Cleans and tokenizes too, where that is too little for a task. Returns the batches that are left to tokenize."""

    stage = "select"

    @override
    def work(self, context: Context) -> list[int]:
        return list(range(self._continue_run(context)["batches"]))


class TokenizeOperator(_RunOperator):
    stage = "tokenize"


class CheckOperator(_RunOperator):
    stage = "check"


class PublishOperator(_RunOperator):
    """Returns the summary that `shardline build --json` prints."""

    stage = "publish"

    @override
    def work(self, context: Context) -> dict[str, Any]:
        summary = self._continue_run(context)
        context["ti"].xcom_push("version", summary["version"])
        return summary


AFTER_PLAN = {
    operator.stage: operator
    for operator in (CheckOperator, CleanOperator, PublishOperator, SelectOperator, TokenizeOperator)
}
