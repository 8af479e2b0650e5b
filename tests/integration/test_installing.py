"""The package, installed as a user would have it: in a new venv, with no checkout in sight."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.airflow_home import AirflowHome
from tests.support.environments import airflow_with_requirements, copy_project, spoil_package
from tests.support.project import ROOT, make_rows

LEFTOVERS = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "output")

PLUGINS = "from airflow.plugins_manager import *; print([p['name'] for p in get_plugin_info()], get_import_errors())"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.glob("shardline/**/*.*") if path.suffix != ".pyc"}


def build_wheel(folder):
    source = shutil.copytree(ROOT, folder / "source", ignore=LEFTOVERS)
    files = files_in(source / "include")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    shutil.rmtree(source)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files
    return wheel


def commit_copy(folder):
    """The URL of a git repository of the checkout as it stands."""
    source = shutil.copytree(ROOT, folder / "source", ignore=LEFTOVERS)
    git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
        run(*git, *arguments)
    return f"git+{source.as_uri()}"


def install(package, folder):
    packages = airflow_with_requirements(folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", package)
    return packages


def test_a_git_url_installs_the_same_files(tmp_path):
    packages = install(commit_copy(tmp_path), tmp_path / "venv")
    assert files_in(packages) == files_in(ROOT / "include")


def test_the_installed_package_builds_by_hand_and_under_airflow(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    programs = tmp_path / "venv/bin"
    packages = install(build_wheel(tmp_path), programs.parent)
    places = "import sys, pathlib; print(*(p for p in sys.path if pathlib.Path(p, 'shardline').exists()))"
    assert run(programs / "python", "-c", places).strip() == str(packages)
    (cache := tmp_path / "cache").mkdir()
    for name in ("compiled", "tables"):  # kept by a hash of their sources, so they serve only a faithful install
        (cache / name).symlink_to(Path(os.environ["SHARDLINE_CACHE"], name))
    home = AirflowHome(
        spoil_package(copy_project(tmp_path / "airflow")),
        PATH=f"{programs}{os.pathsep}{os.defpath}",
        SHARDLINE_CACHE=str(cache),
        AIRFLOW__CORE__DAGS_FOLDER=None,
    )
    environment = home.environment

    project.write("a.csv", make_rows(20_000))  # enough for the kernels
    run("shardline", "build", project.spec_path(), env=environment)
    by_hand = project.version()
    assert by_hand.manifest.engines["cpu"]

    project.write("b.jsonl", make_rows(100, seed=1))
    home.add(project, "example")
    home.migrate()
    assert run("python", "-c", PLUGINS, env=environment).endswith("['shardline'] {}\n")
    run("python", "-m", "airflow", "dags", "test", "example", env=environment)
    assert project.version().manifest.rows.read == 20_100
