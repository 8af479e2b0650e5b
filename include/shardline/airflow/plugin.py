"""Registered with Airflow by the package's entry point."""

from airflow.plugins_manager import AirflowPlugin

from shardline.airflow import pools


class ShardlinePlugin(AirflowPlugin):
    name = "shardline"
    listeners = [pools]
