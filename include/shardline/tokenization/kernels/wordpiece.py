"""WordPiece: take the longest token that fits, again and again."""

from shardline.jit import at, put, step
from shardline.tokenization.kernels.layout import (
    CONTINUATION_ROOT,
    NO_LINK,
    WORD_ROOT,
    Tables,
    Work,
    child_of,
    follow,
    token_of,
)


@step
def _longest_token(root: int, position: int, stop: int, tables: Tables, work: Work) -> tuple[int, int]:
    node, token, end = root, -1, position
    while position < stop:
        link = follow(tables, node, at(work.cells, position))
        if link == NO_LINK:
            break
        node, position = child_of(link), position + 1
        if token_of(link) >= 0:
            token, end = token_of(link), position
    return token, end


@step
def encode_symbols(start: int, stop: int, tables: Tables, work: Work, count: int) -> int:
    """Append the ids of the word in `work.cells[start:stop]` to the first lane. Returns the new count."""
    first, position = count, start
    while position < stop and stop - start <= tables.longest_word:
        token, position = _longest_token(
            WORD_ROOT if position == start else CONTINUATION_ROOT, position, stop, tables, work
        )
        if token < 0:
            break
        put(work.cells, count, token)
        count += 1
    if position < stop:  # one part that has no token makes the whole word unknown
        put(work.cells, first, tables.unknown)
        return first + 1
    return count
