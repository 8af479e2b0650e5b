from datetime import timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG, TaskGroup

from shardline.airflow import dataset_asset, dataset_dags, dataset_task_group
from shardline.errors import SpecError

SPEC = """\
# Reviews, nightly
name: reviews
schedule: "0 5 * * *"
source:
  uri: s3://raw/dt={date}/
task: {kind: classification}
tokenizer:
  name: some/tokenizer
output:
  uri: s3://datasets/reviews
airflow:
  timezone: Asia/Tokyo
"""


@pytest.fixture
def spec(tmp_path):
    (path := tmp_path / "product-reviews.yaml").write_text(SPEC)
    return path


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("source:", "sorce:"),
        ("classification}", "classification"),
        ("  uri: s3://raw", "\turi: s3://raw"),
        ("name: reviews", "nmae: reviews"),
        ("name: reviews", "Name: reviews"),
        ("name: reviews", "name reviews"),
        ("name: reviews", " name: reviews"),
        ("output:", "ouput:"),
        ("  timezone", "  retrys: 1\n  timezone"),
        ("task:", "name: reviews\ntask:"),
    ],
)
def test_a_typo_leaves_the_dag_and_its_asset_who_they_were(spec, right, wrong):
    asset = dataset_asset(spec)
    spec.write_text(SPEC.replace(right, wrong))
    (dag,) = dataset_dags(spec.parent).values()
    assert (dag.dag_id, dag.timetable.serialize()) == ("reviews", {"cron": "0 5 * * *", "timezone": "Asia/Tokyo"})
    assert str(spec) in dag.get_task("plan").problem
    assert spec.name in dag.dag_display_name
    assert dag.get_task("announce").outlets == [asset] == [dataset_asset(spec)]


def test_a_spec_with_no_name_left_gives_a_dag_that_runs_and_fails(spec):
    spec.write_text(SPEC.replace("name: reviews\n", ""))
    (dag,) = dataset_dags(spec.parent).values()
    assert (dag.dag_id, dag.is_paused_upon_creation, dag.get_task("announce").outlets) == (spec.stem, False, [])
    assert DAG("consumer", schedule=dataset_asset(spec)).timetable.asset_condition


def test_a_copy_takes_nothing_over(spec):
    spec.with_name("a-copy.yaml").write_text(SPEC.replace("datasets/reviews", "datasets/eu"))
    spec.with_name("other.yaml").write_text(SPEC.replace("reviews", "other"))
    dags = dataset_dags(spec.parent)
    problem = dags["reviews"].get_task("plan").problem
    assert (sorted(dags), "a-copy.yaml" in problem, spec.name in problem) == (["other", "reviews"], True, True)
    assert (dags["reviews"].get_task("announce").outlets, dags["other"].get_task("plan").problem) == ([], None)


def select_again(folder, **planned):
    task = SimpleNamespace(try_number=2, xcom_pull=lambda _, key: planned.get(key))
    dataset_dags(folder)["reviews"].get_task("select").work({"ti": task})


def test_a_cleared_task_does_not_build_a_copy(spec):
    spec.with_name("a-copy.yaml").write_text(SPEC)
    with pytest.raises(SpecError, match="have the same name"):
        select_again(spec.parent, run="somewhere", data_date="2026-12-01")


def test_a_cleared_task_does_not_guess_its_day(spec):
    with pytest.raises(SpecError, match="did not record its day"):
        select_again(spec.parent, run="somewhere")


def test_default_args_follow_airflows_rules(spec):
    defaults = {"aws_conn_id": "lake", "unknown": 1, "retries": 7, "execution_timeout": timedelta(hours=1)}
    dag = dataset_dags(spec.parent, default_args=defaults)["reviews"]
    assert (dag.get_task("plan").problem, dag.get_task("plan").conn_id) == (None, "lake")

    def limits(**task_args):
        with DAG("own", default_args=defaults) as own, TaskGroup("outer", default_args={"retry_delay": 5}):
            dataset_task_group(spec, **task_args)
        tasks = [own.get_task(f"outer.reviews.{name}") for name in ("plan", "clean", "publish")]
        return {(task.retries, task.execution_timeout.seconds, task.retry_delay.seconds) for task in tasks}

    assert limits() == {(7, 3600, 5)}
    spec.write_text(SPEC + "  retries: 2\n")
    assert (limits(), limits(retries=1)) == ({(2, 3600, 5)}, {(1, 3600, 5)})
