"""Shardline under Airflow. No other package imports Airflow, and this one imports nothing heavy."""

from shardline.airflow.factory import dataset_asset, dataset_dag, dataset_dags, dataset_task_group
from shardline.airflow.timetable import DataDays

__all__ = ["DataDays", "dataset_asset", "dataset_dag", "dataset_dags", "dataset_task_group"]
