import pyarrow as pa

from shardline.cleaning.hashing import buffers_of, exact_hashes, folded_hashes


def hashes(function, *columns):
    return function([buffers_of(pa.array(column)) for column in columns])


def test_exact_hashes_are_murmur3():
    found = hashes(exact_hashes, ["hello", "The quick brown fox jumps over the lazy dog"]).astype("u8").tolist()
    assert found == [[0xCBD8A7B341BD9B02, 0x5B1E906A48AE1D19], [0xE34BBC7BBC071B6C, 0x7A433CA9C49A9347]]


def test_where_a_pair_is_divided_matters():
    assert len(set(hashes(folded_hashes, ["ab", "a", "", "c"], ["c", "bc", "abc", "ab"]))) == 4
