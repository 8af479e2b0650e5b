"""Shardline's plugin, for an Airflow that has this project's files but not its package."""

import sys
from importlib.metadata import entry_points
from pathlib import Path

if not entry_points(group="airflow.plugins", name="shardline"):  # or Airflow would find it twice
    sys.path.append(str(Path(__file__).parents[1] / "include"))
    from shardline.airflow.plugin import ShardlinePlugin  # noqa: F401
