"""An Airflow DAG that trains on each new version of the example dataset."""

import subprocess
import sys
from pathlib import Path

from airflow.sdk import dag, task

from shardline.airflow import dataset_asset

HERE = Path(__file__).resolve().parent
TICKETS = dataset_asset(HERE.parent / "include/specs/support_tickets.yaml")


@dag(schedule=TICKETS, max_active_runs=1)
def train_on_update():
    @task
    def train(triggering_asset_events=None):
        published = max(triggering_asset_events[TICKETS], key=lambda event: event.timestamp).extra
        script = HERE / "weighted_trainer.py"
        subprocess.run([sys.executable, script, published["uri"], "--version", published["version"]], check=True)

    train()


train_on_update()
