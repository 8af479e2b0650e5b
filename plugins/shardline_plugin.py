"""Shardline's plugin, for an Airflow in which the package is not installed. An installed one registers it itself."""

from importlib.metadata import entry_points

if not entry_points(group="airflow.plugins", name="shardline"):  # or Airflow would find it twice
    from shardline.airflow.plugin import ShardlinePlugin  # noqa: F401
