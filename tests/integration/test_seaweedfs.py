import pytest

from shardline.storage import open_store
from tests.storage.contract import AtomicStoreContract


class TestSeaweedFS(AtomicStoreContract):
    @pytest.fixture
    def store(self, bucket):
        return open_store(f"{bucket}/root")
