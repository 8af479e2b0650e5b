"""Reading a published version for training. Needs neither Airflow nor the build stages."""
