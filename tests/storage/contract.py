"""What every store must do. Each implementation's test class inherits these and gives a `store` fixture."""

import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from shardline.errors import InputError
from shardline.storage.s3 import PART_BYTES


class StoreContract:
    def test_reads_what_was_written(self, store):
        store.write("a b/c+d=é.txt", b"content")
        assert store.read("a b/c+d=é.txt") == bytes(store.read_large("a b/c+d=é.txt")) == b"content"
        assert store.exists("a b/c+d=é.txt")
        assert [(entry.key, entry.size) for entry in store.list()] == [("a b/c+d=é.txt", 7)]

    def test_an_absent_file_is_none(self, store):
        assert (store.read("no"), store.read_large("no"), store.exists("no")) == (None, None, False)
        assert list(store.list("no/")) == []

    def test_a_file_of_several_parts_is_whole(self, store):
        data = random.Random(0).randbytes(2 * PART_BYTES + 17)
        store.write("big", data[:5], b"", pa.py_buffer(data)[5 : PART_BYTES + 9], data[PART_BYTES + 9 :])
        assert store.read("big") == bytes(store.read_large("big")) == data

    def test_lists_by_any_prefix(self, store):
        for key in ("dt=1/a", "dt=1/deep/b", "dt=2/c", "other"):
            store.write(key, b"")
        assert sorted(entry.key for entry in store.list("dt=")) == ["dt=1/a", "dt=1/deep/b", "dt=2/c"]
        assert [entry.key for entry in store.list("dt=1/de")] == ["dt=1/deep/b"]

    def test_lists_and_deletes_past_one_page(self, store):
        keys = [f"many/{number:04}" for number in range(1005)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda key: store.write(key, b"x", durable=False), keys))
        assert sorted(entry.key for entry in store.list()) == keys
        store.delete([*keys, "absent"])
        assert list(store.list()) == []

    def test_swap_needs_the_current_tag(self, store):
        assert store.swap("key", b"one", None)
        assert not store.swap("key", b"other", None)
        _, tag = store.read_tagged("key")
        assert store.swap("key", b"two", tag)
        assert not store.swap("key", b"stale", tag)
        assert not store.swap("absent", b"x", tag)
        assert store.read("key") == b"two"

    def test_an_open_file_can_seek(self, store):
        store.write("file", b"0123456789")
        with store.open(next(store.list())) as file:
            assert file.read(3) == b"012"
            file.seek(-2, 2)
            assert (file.read(5), file.read(5)) == (b"89", b"")

    @pytest.mark.parametrize("replacement", [b"something else", None])
    def test_a_file_that_changes_while_open_is_refused(self, store, replacement):
        store.write("file", b"0123456789")

        def read_across_the_change():
            with store.open(next(store.list())) as file:
                file.read(3)
                store.write("file", replacement) if replacement else store.delete(["file"])
                file.read(3)

        with pytest.raises(InputError, match="file was changed or deleted"):
            read_across_the_change()


class AtomicStoreContract(StoreContract):
    """moto does not lock around its conditions, so only real stores are held to this."""

    def test_one_of_several_racing_swaps_wins(self, store):
        tag = None
        with ThreadPoolExecutor(4) as pool:
            for attempt in range(3):
                offers = [f"{attempt}-{writer}".encode() for writer in range(4)]
                won = list(pool.map(store.swap, ["key"] * 4, offers, [tag] * 4))
                data, tag = store.read_tagged("key")
                assert won == [offer == data for offer in offers]
