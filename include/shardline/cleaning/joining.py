"""Joins columns of text and fixed texts, row by row."""

import pyarrow as pa
import pyarrow.compute as pc


def joined[Texts: (pa.Array, pa.ChunkedArray)](*pieces: str | Texts) -> Texts:
    """A row is null if any of its pieces is."""
    typed = (pa.scalar(each, pa.large_string()) if isinstance(each, str) else each for each in (*pieces, ""))
    return pc.binary_join_element_wise(*typed)
