"""A dataset's tasks, and their order."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, TriggerRule

from shardline.airflow import operators
from shardline.airflow.announcing import AnnounceOperator
from shardline.airflow.outline import Outline

# A mapped stage with nothing to do is skipped, which must not skip the next stage.
_EVEN_AFTER_NO_WORK: dict[str, Any] = {"trigger_rule": TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS}
# A rollback must reach consumers even if tonight's build fails, as it may for the same cause.
_AFTER_A_FAILURE: dict[str, Any] = {"trigger_rule": TriggerRule.ONE_FAILED, "retries": 0}


def add_tasks(outline: Outline, dag: DAG, group_defaults: Mapping[str, Any], task_args: dict[str, Any]) -> None:
    spec, settings = outline.spec, outline.settings
    inherited = {**dag.default_args, **group_defaults, **task_args.get("default_args", {})}
    uses_s3 = not spec or any(uri.startswith("s3://") for uri in (spec.output.uri, *dict(spec.source.places)))
    conn_id = settings.conn_id or (inherited.get("aws_conn_id") if uses_s3 else None)
    common: dict[str, Any] = (
        _limits(outline, inherited) | task_args | {"conn_id": conn_id, "spec_path": str(outline.path)}
    )
    dating: dict[str, Any] = {"dated": bool(spec and spec.source.dated), "zone": _zone(outline, dag)}
    # For the plugin's pages, which see only the serialized DAG.
    facts = {"name": outline.name, "uri": outline.uri, "conn_id": conn_id, "problem": outline.problem}
    planning: dict[str, Any] = {"problem": outline.problem, "doc_json": json.dumps(facts)}

    plan = operators.PlanOperator(task_id="plan", **common | dating | planning)
    later: dict[str, Any] = common | {"plan_task_id": plan.task_id, "problem": outline.problem}
    clean = operators.CleanOperator.partial(task_id="clean", **later).expand(batch=plan.output)
    select = operators.SelectOperator(task_id="select", **later | _EVEN_AFTER_NO_WORK)
    routed: dict[str, Any] = later | (spec.gpu_routing if spec else {})
    tokenize = operators.TokenizeOperator.partial(task_id="tokenize", **routed).expand(batch=select.output)
    check = operators.CheckOperator(task_id="check", **later | _EVEN_AFTER_NO_WORK)
    publish = operators.PublishOperator(task_id="publish", **later)
    announcing: dict[str, Any] = common | {"asset": outline.asset, "uri": outline.uri}
    announce = AnnounceOperator(task_id="announce", **announcing | _EVEN_AFTER_NO_WORK)
    catch_up = AnnounceOperator(task_id="catch_up", **announcing | _AFTER_A_FAILURE)
    if dating["dated"] and settings.wait_minutes:
        waiting: dict[str, Any] = {
            "minutes": settings.wait_minutes,
            "poll_seconds": settings.poll_seconds,
            "execution_timeout": None,
        }
        operators.WaitOperator(task_id="wait", **common | dating | waiting) >> plan
    if spec and settings.gc:
        publish >> operators.GcOperator(task_id="gc", **common)
    [plan, clean] >> select
    [select, tokenize] >> check >> publish >> [catch_up, announce]
    catch_up >> announce


def _limits(outline: Outline, inherited: Mapping[str, Any]) -> dict[str, Any]:
    """What the spec says counts as given to each task. Its defaults give way to the DAG's."""
    settings = outline.settings
    ours = {
        "retries": ("retries", settings.retries),
        "execution_timeout": ("timeout_minutes", timedelta(minutes=settings.timeout_minutes)),
        "retry_delay": (None, timedelta(seconds=30)),
        "retry_exponential_backoff": (None, 0 if "retry_delay" in inherited else 2),
    }
    return {
        name: value for name, (key, value) in ours.items() if key in settings.model_fields_set or name not in inherited
    }


def _zone(outline: Outline, dag: DAG) -> Any:
    return outline.settings.timezone or getattr(dag.timetable, "timezone", None) or dag.timezone
