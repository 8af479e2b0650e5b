"""A turn that many different chats go through, such as a greeting, tells none of them apart. The next one does."""

from collections.abc import Iterable

import numpy as np

from shardline.jit import Array
from shardline.selection.near_copies import BANDS
from shardline.selection.rows import Rows

NO_TURN = 0
BRIEF_BYTES = 24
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
            scripted = _branching(folded[going_on], later[going_on, turn:], max(_MANY, _COMMON_SHARE * chats))
            short = going_on[brief[going_on, turn] == 1]
            greetings = _branching(folded[short], later[short, turn:-1], _MANY)  # by what the user goes on to say
            openings = np.unique(np.concat([openings, scripted, greetings]))
        settled[going_on] = ~np.isin(folded[going_on], openings)
        passing = going_on[~settled[going_on]]
        rows.turns[passing], folded[passing] = turn + 1, later[passing, turn]
        if later_group is not None:
            columns["group"][passing] = later_group[passing, turn]
        if later_signature is not None:
            columns["signature"][passing] = later_signature[passing, turn * BANDS : (turn + 1) * BANDS]
    return openings.tolist()


def _branching(turns: Array, rest: Array, least: float) -> Array:
    """The turns from which chats go on in at least so many ways."""
    _, different = np.unique(turns * 3 + rest.sum(axis=1), return_index=True)
    found, ways = np.unique(turns[different], return_counts=True)
    return found[ways >= least]
