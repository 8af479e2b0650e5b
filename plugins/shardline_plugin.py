"""Shardline's plugin, for an Airflow that has include/ on its PYTHONPATH instead of the package."""

from importlib.metadata import entry_points

if not entry_points(group="airflow.plugins", name="shardline"):  # or Airflow would find it twice
    from shardline.airflow.plugin import ShardlinePlugin  # noqa: F401
