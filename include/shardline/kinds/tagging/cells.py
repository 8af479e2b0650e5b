"""Reads a column of lists: in a kernel, but for the cells in rarer styles."""

import pyarrow as pa
import pyarrow.compute as pc

from shardline.formats.json_text import json_column
from shardline.formats.lists import UNREAD, joined_by_spaces, read_lists
from shardline.kinds.label_lists import listed_labels


def lists_in(cells: pa.Array) -> pa.LargeListArray:
    """Null where a cell is no flat list."""
    lists, outcomes = read_lists(cells)
    if not (rare := pc.and_(outcomes == UNREAD, cells.is_valid())).true_count:
        return lists
    return read_lists(pc.replace_with_mask(cells, rare, json_column(map(_items, cells.filter(rare).to_pylist())))).lists


def _items(cell: str) -> list[str] | None:
    items = listed_labels(cell.strip(), multi_label=True) if cell.strip() else None
    return items if isinstance(items, list) else None


def sentences_of(words: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(joined_by_spaces(words))
