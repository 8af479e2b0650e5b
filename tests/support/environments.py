"""New venvs whose libraries are links to this one's, so that making them takes no time."""

import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.project import BIN, ROOT

PROJECT_FOLDERS = ("dags", "plugins", "include")


def airflow_with_requirements(folder):
    """A venv with Airflow, requirements.txt and what those depend on, and no Shardline. Returns its site-packages."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    listed = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    tops = {
        file.parts[0]: each.locate_file(file.parts[0])
        for each in _with_dependencies(["apache-airflow", *listed])
        for file in each.files
    }
    for name in tops.keys() - {"..", "__pycache__"}:
        (packages / name).symlink_to(tops[name])
    script = folder / "bin/airflow"
    script.write_text((BIN / "airflow").read_text().replace(str(BIN), str(script.parent)))
    script.chmod(0o755)
    return packages


def _with_dependencies(requirements):
    found, seen, waiting = {}, set(), [Requirement(line) for line in requirements]
    while waiting:
        wanted = waiting.pop()
        for extra in {"", *wanted.extras}:
            if (wanted.name, extra) not in seen:
                seen.add((wanted.name, extra))
                found[wanted.name] = each = distribution(wanted.name)
                needs = map(Requirement, each.requires or ())
                waiting += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return found.values()


def copy_project(folder):
    folder.mkdir(exist_ok=True)
    for name in PROJECT_FOLDERS:
        (ROOT / name).copy(folder / name, preserve_metadata=True)
    return folder


def spoil_package(project):
    """Make it show if anything imports the project's copy of Shardline."""
    (project / "include/shardline/__init__.py").write_text("raise ImportError('this is the wrong copy')")
    return project
