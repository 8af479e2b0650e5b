import os
import tempfile
import uuid
from pathlib import Path

# Before any import reads them.
for name in [name for name in os.environ if name.startswith(("AWS_", "AIRFLOW_")) and name != "AWS_CA_BUNDLE"]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "test-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AIRFLOW_HOME": str(Path(tempfile.gettempdir(), "shardline-tests-airflow")),
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # The models are tiny and every core has a worker, so more threads would only spin.
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
os.environ.setdefault("SHARDLINE_CACHE", str(Path(__file__).parents[1] / ".shardline_cache"))

import boto3  # noqa: E402
import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from tests.support import servers  # noqa: E402
from tests.support.project import Project  # noqa: E402

pytest_plugins = ["tests.support.shortcuts"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

# Files go to the workers in this order, so that none starts a long one just as the others finish.
SLOWEST_FIRST = (
    *("integration/test_cluster", "integration/test_standalone", "integration/test_two_ranks", "integration/test_demo"),
    *("integration/test_dag_runs", "docs/", "integration/test_training_job", "integration/test_installing"),
    *("tokenization/", "training/", "kinds/", "selection/", "stages/"),
)


def pytest_collection_modifyitems(items):
    def rank(item):
        matches = (place for place, start in enumerate(SLOWEST_FIRST) if item.nodeid.startswith(f"tests/{start}"))
        return next(matches, len(SLOWEST_FIRST))

    items.sort(key=rank)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    with servers.moto(tmp_path_factory.mktemp("moto")) as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The URI of a new, empty bucket."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    name = f"test-{uuid.uuid4().hex[:12]}"
    boto3.client("s3", endpoint_url=s3_endpoint).create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def with_kernels(monkeypatch):
    """Use the kernels however small the input."""
    monkeypatch.setattr("shardline.tokenization.engines.KERNEL_WORTH_BYTES", 0)
