"""Makes `import shardline` load include/shardline, where the package is not installed.

Airflow puts plugins/ last on the path of each of its processes, so an installed package comes first. include/ stays
off the path, since a project's own modules there, such as a datasets.py, could hide libraries.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

if __name__ == "shardline":  # Airflow also runs each file below plugins/ under another name, to look for plugins
    include = Path(__file__).parents[2] / "include"
    spec = PathFinder.find_spec(__name__, [str(include)])
    if not (spec and spec.origin):
        raise ModuleNotFoundError(f"Shardline is neither installed nor in {include}. Copy include/ beside plugins/.")
    sys.modules[__name__] = package = module_from_spec(spec)
    spec.loader.exec_module(package)
