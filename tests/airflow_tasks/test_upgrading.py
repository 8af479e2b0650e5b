"""A run whose plan cannot be read any more, as when another release wrote it."""

from pathlib import Path

import pytest

from shardline.artifacts.cache import CacheLost
from shardline.runners.order import STAGES
from shardline.runners.task import run_stage
from tests.support.project import make_rows


def run_losing_the_plan(project, lost_before, **order):
    order |= {"spec_path": str(project.write("a.csv", make_rows(30)).spec_path())}
    run = run_stage("plan", order["spec_path"])["run"]
    for stage in STAGES[1:]:
        if stage == lost_before:
            Path(run, "plan.json").unlink()
        result = run_stage(stage, run, order=order)
    return result


@pytest.mark.parametrize("stage", STAGES[1:])
def test_it_is_planned_anew_and_published(project, stage):
    assert run_losing_the_plan(project, stage)["rows"]["kept"] == 30
    assert project.build().unchanged


def test_it_fails_if_a_new_plan_could_be_of_another_build(project):
    with pytest.raises(CacheLost):
        run_losing_the_plan(project, "select", can_replan=False)
