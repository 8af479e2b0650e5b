"""A turn that many different chats go through, such as a greeting, tells none of them apart. The next one does."""

from collections.abc import Iterable

import numpy as np

from shardline.jit import Array
from shardline.selection.near_copies import BANDS
from shardline.selection.rows import Rows

NO_TURN = 0
BRIEF_BYTES = 40
_MANY = 10
"""Fewer ways to go on are the branches of one conversation."""
_COMMON_SHARE = 0.05
"""So are any number that follow a long turn, unless they make up this much of the dataset."""


def pass_over_openings(rows: Rows, known: Iterable[int], learn: bool) -> list[int]:
    """Give each chat the fingerprints of its first telling turn. Returns the turns to pass over from now on."""
    columns, openings = rows.columns, np.array(list(known), np.int64)
    if "later_folded" not in columns:
        return openings.tolist()
    later, brief, folded = columns.pop("later_folded"), columns.pop("brief"), columns["folded"]
    later_group, later_signature = columns.pop("later_group", None), columns.pop("later_signature", None)
    chats, settled = len(np.unique(columns["low"])), np.zeros(len(folded), bool)
    for turn in range(later.shape[1]):
        going_on = np.flatnonzero(~settled & (later[:, turn] != NO_TURN))
        if learn:
            by_user = turn < later.shape[1] - 1
            greetings = folded[going_on[brief[going_on, turn] == 1]] if by_user else folded[:0]
            rest = later[going_on, turn : -1 if by_user else None].sum(axis=1)
            openings = np.union1d(openings, _common(folded[going_on], rest, greetings, chats))
        settled[going_on] = ~np.isin(folded[going_on], openings)
        passing = going_on[~settled[going_on]]
        rows.turns[passing], folded[passing] = turn + 1, later[passing, turn]
        if later_group is not None:
            columns["group"][passing] = later_group[passing, turn]
        if later_signature is not None:
            columns["signature"][passing] = later_signature[passing, turn * BANDS : (turn + 1) * BANDS]
    return openings.tolist()


def _common(turns: Array, rest: Array, brief: Array, chats: int) -> Array:
    _, different = np.unique(turns * 3 + rest, return_index=True)
    found, ways = np.unique(turns[different], return_counts=True)
    return found[(ways >= _MANY) & ((ways >= _COMMON_SHARE * chats) | np.isin(found, brief))]
