"""DAGs and task groups from specs. Parsing reads the spec files and nothing else."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, TaskGroup, TriggerRule
from croniter import croniter

from shardline.airflow import operators
from shardline.errors import SpecError
from shardline.spec import Spec, load_spec

# A mapped stage with nothing to do is skipped, which must not skip the next stage.
_EVEN_AFTER_NO_WORK: dict[str, Any] = {"trigger_rule": TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS}


def dataset_asset(spec_path: str | Path) -> Asset:
    """The Asset that is updated whenever the dataset's `latest` moves."""
    return _asset(load_spec(spec_path))


def _asset(spec: Spec) -> Asset:
    uri = spec.output.uri
    address = quote(uri, safe=":/=") if "://" in uri else Path(uri).as_uri()
    for_pages: dict[str, Any] = {"shardline": {"uri": uri, "conn_id": spec.airflow.conn_id}}
    return Asset(name=spec.name, uri=address, group="dataset", extra=for_pages)


def dataset_task_group(spec_path: str | Path, group_id: str | None = None, **task_args: Any) -> TaskGroup:
    """The build as a group in the DAG being defined. `task_args`, such as `executor_config`, go to every task."""
    spec = load_spec(spec_path)
    with TaskGroup(group_id or spec.name.replace(".", "_")) as group:
        _add_tasks(spec, Path(spec_path), task_args)
    return group


def dataset_dag(spec_path: str | Path, **dag_args: Any) -> DAG:
    """The nightly DAG of one spec. `dag_args` go to `DAG`, and its `default_args` to every task."""
    spec = load_spec(spec_path)
    if spec.schedule and not croniter.is_valid(spec.schedule):
        raise SpecError(f"{spec_path}: schedule {spec.schedule!r} is not a cron line. Write one such as '0 2 * * *'.")
    with _dag(spec.name, spec.schedule, dag_args) as dag:
        _add_tasks(spec, Path(spec_path), dag_args.get("default_args", {}))
    return dag


def dataset_dags(folder: str | Path, **dag_args: Any) -> dict[str, DAG]:
    """A DAG for each spec in a folder, by id. A broken spec gives a DAG that fails with its message."""
    dags: dict[str, DAG] = {}
    problems: dict[Path, str] = {}
    for path in sorted(path for path in Path(folder).iterdir() if re.fullmatch(r"[^.].*\.ya?ml", path.name)):
        try:
            dag = dataset_dag(path, **dag_args, auto_register=False)
            if dags.setdefault(dag.dag_id, dag) is not dag:
                raise SpecError(f"{path}: another spec is also named {dag.dag_id!r}. Rename one of them.")
        except SpecError as error:
            problems[path] = str(error)
        except Exception as error:  # Airflow has limits of its own, and one spec must not hide the others
            problems[path] = f"{path}: Airflow cannot make a DAG of this spec: {error}"
    for path, problem in problems.items():
        dag_id = re.sub(r"[^\w.-]", "_", path.stem)
        while dag_id in dags:
            dag_id += "_broken"
        marks = {"tags": ["shardline", "broken spec"], "description": problem[:2000], "auto_register": False}
        with _dag(dag_id, Spec.model_fields["schedule"].default, dag_args | marks) as dags[dag_id]:
            operators.BrokenSpecOperator(task_id="read_spec", problem=problem)
    return dags


def _dag(dag_id: str, cron: str | None, overrides: dict[str, Any]) -> DAG:
    # With data intervals, a run's logical date is the day that it builds, so backfill dates are data dates.
    schedule = CronDataIntervalTimetable(cron, timezone="UTC") if cron else None
    defaults: dict[str, Any] = {"dag_id": dag_id, "schedule": schedule, "catchup": False, "tags": ["shardline"]}
    return DAG(**defaults | overrides)


def _add_tasks(spec: Spec, path: Path, overrides: dict[str, Any]) -> None:
    settings = spec.airflow
    common: dict[str, Any] = {
        "retries": settings.retries,
        "retry_delay": timedelta(seconds=30),
        "retry_exponential_backoff": 2,
        "execution_timeout": timedelta(minutes=settings.timeout_minutes),
    } | overrides
    stage: dict[str, Any] = common | {"conn_id": settings.conn_id}
    plan = operators.PlanOperator(task_id="plan", spec_path=str(path.absolute()), dated=spec.source.dated, **stage)
    later: dict[str, Any] = stage | {"plan_task_id": plan.task_id}
    clean = operators.CleanOperator.partial(task_id="clean", **later).expand(batch=plan.output)
    select = operators.SelectOperator(task_id="select", **later | _EVEN_AFTER_NO_WORK)
    tokenize = operators.TokenizeOperator.partial(task_id="tokenize", **later | spec.gpu_routing).expand(
        batch=select.output
    )
    check = operators.CheckOperator(task_id="check", **later | _EVEN_AFTER_NO_WORK)
    publish = operators.PublishOperator(task_id="publish", **later)
    announce = operators.AnnounceOperator(
        task_id="announce", publish_task_id=publish.task_id, asset=_asset(spec), **common
    )
    if spec.source.dated and settings.wait_minutes:
        waiting: dict[str, Any] = {
            "minutes": settings.wait_minutes,
            "poll_seconds": settings.poll_seconds,
            "execution_timeout": None,
        }
        operators.WaitOperator(task_id="wait", spec_path=plan.spec_path, **stage | waiting) >> plan
    if settings.gc:
        publish >> operators.GcOperator(task_id="gc", spec_path=plan.spec_path, **stage)
    [plan, clean] >> select
    [select, tokenize] >> check >> publish >> announce
