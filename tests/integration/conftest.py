import pytest

from tests.support import servers


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as endpoint:
        yield endpoint
