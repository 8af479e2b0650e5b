"""The plugin uses parts of Airflow that any minor release may change. tests/integration exercises each of them."""

import ast
import tomllib
from importlib.metadata import version

from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.project import ROOT

PACKAGE = ROOT / "include/shardline/airflow"
PUBLIC = ("airflow.sdk", "airflow.providers", "airflow.listeners", "airflow.plugins_manager", "airflow.timetables")


def test_only_the_listeners_and_the_pages_use_them():
    users = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("airflow") and not node.module.startswith(PUBLIC)
    }
    assert users == {"notes.py", "pools.py", "pages/datasets.py", "pages/routes.py"}


def test_only_the_tested_minor_release_is_allowed():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (allowed,) = (each.specifier for each in map(Requirement, extras["airflow"]) if each.name == "apache-airflow")
    tested = Version(version("apache-airflow"))
    assert [f"{tested.major}.{tested.minor + step}" in allowed for step in (-1, 0, 1)] == [False, True, False]
