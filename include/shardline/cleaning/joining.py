"""Joins columns of text and fixed texts, row by row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def joined[Texts: (pa.Array, pa.ChunkedArray)](*pieces: str | Texts) -> Texts:
    """A row is null if any of its pieces is."""
    typed = (pa.scalar(each, pa.large_string()) if isinstance(each, str) else each for each in (*pieces, ""))
    return pc.binary_join_element_wise(*typed)


def concatenated(lists: pa.ListArray) -> pa.Array:
    """Each row's texts as one, with no copy. The texts must be large strings, and none of them null."""
    texts = lists.values
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset + lists.offsets.to_numpy()]
    valid = np.packbits(np.asarray(lists.is_valid(), bool), bitorder="little")
    return pa.Array.from_buffers(pa.large_string(), len(lists), [pa.py_buffer(valid), pa.py_buffer(bounds), data])
