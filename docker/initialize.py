"""Prepares the cluster: Airflow's database and GPU pool, the buckets, and the sample data. Safe to run again."""

import subprocess
import sys
from pathlib import Path

import boto3


def main(sample: Path) -> None:
    subprocess.run(["airflow", "db", "migrate"], check=True)
    subprocess.run(["airflow", "pools", "set", "gpu", "1", "GPU tokenizing: one slot per GPU worker"], check=True)
    s3 = boto3.client("s3")
    for bucket in {"raw", "datasets"} - {each["Name"] for each in s3.list_buckets().get("Buckets", [])}:
        s3.create_bucket(Bucket=bucket)
    for path in filter(Path.is_file, sample.rglob("*")):
        s3.put_object(Bucket="raw", Key=path.relative_to(sample).as_posix(), Body=path.read_bytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
