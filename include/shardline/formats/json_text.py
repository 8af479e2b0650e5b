"""Python values as a column of JSON."""

from collections.abc import Iterable

import orjson
import pyarrow as pa


def json_column(values: Iterable[object]) -> pa.Array:
    """Values as a column of JSON texts. None stays null. Whatever JSON has no type for is written as a string."""
    # Decoded at once, since each result of orjson holds on to some kilobytes however short it is.
    texts = [None if value is None else orjson.dumps(value, default=str).decode() for value in values]
    return pa.array(texts, pa.large_string())
