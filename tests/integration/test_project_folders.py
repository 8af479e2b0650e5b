"""dags/, plugins/ and include/ in other places than test_standalone.py has them, and beside an installed package."""

import pytest

from tests.support.airflow_home import AirflowHome
from tests.support.airflow_python import airflow_python
from tests.support.environments import airflow_with_requirements, copy_project, spoil_package

PLUGINS = """
from airflow import plugins_manager
result = [[each["name"] for each in plugins_manager.get_plugin_info(["name"])], plugins_manager.get_import_errors()]
"""
DAGS = """
from airflow.dag_processing.dagbag import DagBag
bag = DagBag()
result = ["support_tickets" in bag.dags, bag.import_errors]
"""
STAGE = """
import logging, os
from shardline.airflow.child import StageProcess
result = StageProcess(logging.getLogger(), os.environ).run(stage="latest", uri=os.environ["AIRFLOW_HOME"])
"""
EXPECTED = {PLUGINS: [["shardline"], {}], DAGS: [True, {}], STAGE: {}}


@pytest.fixture(scope="module")
def bare_programs(tmp_path_factory):
    airflow_with_requirements(folder := tmp_path_factory.mktemp("venv"))
    return folder / "bin"


def assert_all_loads(home, *steps):
    with airflow_python(home) as evaluate:
        assert [evaluate(step)[0] for step in steps] == [EXPECTED[step] for step in steps]


def home_for(project, folder, **settings):
    folders = {f"AIRFLOW__CORE__{name.upper()}_FOLDER": str(project / name) for name in ("dags", "plugins")}
    return AirflowHome(folder, **{"PYTHONPATH": None, "SHARDLINE_SPECS": None} | folders | settings)


@pytest.mark.parametrize("steps", [(PLUGINS, DAGS), (DAGS, PLUGINS)], ids=["plugins first", "DAGs first"])
def test_a_project_outside_airflows_home(tmp_path, bare_programs, steps):
    assert_all_loads(home_for(copy_project(tmp_path / "project"), tmp_path, programs=bare_programs), *steps, STAGE)


def test_a_project_whose_own_folder_is_on_the_path_as_under_astro(tmp_path, bare_programs, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path))
    home = home_for(tmp_path, tmp_path, programs=bare_programs, PYTHONPATH=str(tmp_path))
    assert_all_loads(home, DAGS, PLUGINS, STAGE)


def test_an_editable_install_comes_before_the_projects_copy(tmp_path):
    """The tests' own venv has one. test_installing.py tries a wheel."""
    assert_all_loads(home_for(spoil_package(copy_project(tmp_path)), tmp_path), DAGS, PLUGINS, STAGE)


def test_a_missing_include_folder_is_named(tmp_path, bare_programs):
    (copy_project(tmp_path) / "include").rename(tmp_path / "elsewhere")
    with airflow_python(home_for(tmp_path, tmp_path, programs=bare_programs)) as evaluate:
        (_, errors), _ = evaluate(PLUGINS)
    assert f"neither installed nor in {tmp_path / 'include'}" in str(errors)
