"""An Airflow DAG for each spec in include/specs/, or in the folder that SHARDLINE_SPECS names."""

import os
from pathlib import Path

from shardline.airflow import dataset_dags

globals().update(dataset_dags(os.environ.get("SHARDLINE_SPECS") or Path(__file__).parents[1] / "include" / "specs"))
