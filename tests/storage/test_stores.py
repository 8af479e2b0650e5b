import pytest

from shardline.errors import AccessError
from shardline.storage import open_store
from tests.storage.contract import AtomicStoreContract, StoreContract


class TestLocal(AtomicStoreContract):
    @pytest.fixture
    def store(self, tmp_path):
        return open_store(str(tmp_path / "root"))


class TestS3(StoreContract):
    @pytest.fixture
    def store(self, bucket):
        return open_store(f"{bucket}/root")

    def test_a_missing_bucket_is_named(self, bucket):
        with pytest.raises(AccessError, match=r"s3://no-such-bucket/key.*Create the bucket"):
            open_store("s3://no-such-bucket").read("key")
