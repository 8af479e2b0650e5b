"""Unigram: the likeliest way to cut a word into pieces, by Viterbi's algorithm."""

from shardline.jit import at, put, step
from shardline.tokenization.kernels.layout import (
    NO_LINK,
    SYMBOLS,
    WORD_MARK,
    WORD_ROOT,
    Tables,
    Workspace,
    child_of,
    follow,
    pair,
    token_of,
)

_UNREACHED = -1
_PIECES, _SCORES = 2, 3


@step
def _offer(start: int, end: int, token: int, score: float, work: Workspace) -> None:
    """Keep a piece as the last of the best way to `end`, if it is better than the one so far."""
    pieces, scores = (_PIECES - SYMBOLS) * work.room, (_SCORES - SYMBOLS) * work.room
    score += work.scores[scores + start]
    if at(work.cells, pieces + end) == _UNREACHED or score > work.scores[scores + end]:
        work.scores[scores + end] = score
        put(work.cells, pieces + end, pair(start, token))


@step
def _offer_pieces_from(start: int, stop: int, tables: Tables, work: Workspace) -> None:
    node, is_known = WORD_ROOT, False
    for position in range(start, stop):
        link = follow(tables, node, at(work.cells, position))
        if link == NO_LINK:
            break
        node = child_of(link)
        if token_of(link) >= 0:
            _offer(start, position + 1, token_of(link), tables.scores[token_of(link)], work)
            is_known |= position == start
    if not is_known:
        _offer(start, start + 1, tables.unknown, tables.scores[len(tables.scores) - 1], work)


@step
def encode_symbols(start: int, stop: int, tables: Tables, work: Workspace, count: int) -> int:
    """Append the ids of the word in `work.cells[start:stop]`, whose mark takes the cell before. Returns their end."""
    pieces, start = (_PIECES - SYMBOLS) * work.room, start - 1
    put(work.cells, start, WORD_MARK)
    work.scores[(_SCORES - SYMBOLS) * work.room + start] = 0.0
    for position in range(start + 1, stop + 1):
        put(work.cells, pieces + position, _UNREACHED)
    for position in range(start, stop):
        _offer_pieces_from(position, stop, tables, work)

    first, position, later = count, stop, -1
    while position > start:
        token = at(work.cells, pieces + position) & 0xFFFFFFFF
        if not token == later == tables.unknown:  # a run of unknown characters is one token
            put(work.cells, count, token)
            count += 1
        position, later = at(work.cells, pieces + position) >> 32, token
    for offset in range((count - first) // 2):
        token = at(work.cells, first + offset)
        put(work.cells, first + offset, at(work.cells, count - 1 - offset))
        put(work.cells, count - 1 - offset, token)
    return count
