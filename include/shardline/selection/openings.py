"""A turn that many different chats go through, such as a greeting, tells none of them apart. The next one does."""

from collections.abc import Iterable

import numpy as np

from shardline.fingerprints.schema import BANDS, NO_TURN, Fingerprint
from shardline.jit import Array
from shardline.selection.rows import Rows

_MANY = 10
"""Fewer ways to go on are the branches of one conversation."""
_COMMON_SHARE = 0.05
"""So are any number that follow a long turn, unless they make up this much of the dataset."""


def pass_over_openings(rows: Rows, known: Iterable[int], learn: bool) -> list[int]:
    """Give each chat the fingerprints of its first telling turn. Returns the turns to pass over from now on."""
    columns, openings = rows.columns, np.array(list(known), np.int64)
    if Fingerprint.LATER_PROMPTS not in columns:
        return openings.tolist()
    later, brief, folded = (
        columns.pop(Fingerprint.LATER_PROMPTS),
        columns.pop(Fingerprint.BRIEF),
        columns[Fingerprint.PROMPT],
    )
    later_group, later_signature = (
        columns.pop(Fingerprint.LATER_SPLIT_KEYS, None),
        columns.pop(Fingerprint.LATER_SIGNATURES, None),
    )
    chats, settled = _count_distinct(columns[Fingerprint.EXACT_LOW]), np.zeros(len(folded), bool)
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
            columns[Fingerprint.SPLIT_KEY][passing] = later_group[passing, turn]
        if later_signature is not None:
            columns[Fingerprint.SIGNATURE][passing] = later_signature[passing, turn * BANDS : (turn + 1) * BANDS]
    rows.only_opening = np.flatnonzero(np.isin(folded, openings))
    return openings.tolist()


def _branching(turns: Array, rest: Array, least: float) -> Array:
    """The turns from which chats go on in at least so many ways."""
    _, different = np.unique(turns * 3 + rest.sum(axis=1), return_index=True)
    found, ways = np.unique(turns[different], return_counts=True)
    return found[ways >= least]


def _count_distinct(hashes: Array) -> int:
    """By sorting, since `np.unique` hashes, which takes ten times as long."""
    return int(np.count_nonzero(np.diff(np.sort(hashes)))) + bool(len(hashes))
