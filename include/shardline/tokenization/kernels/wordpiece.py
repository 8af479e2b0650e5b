"""WordPiece: take the longest token that fits, again and again."""

from shardline.jit import put, step
from shardline.tokenization.kernels.layout import (
    CONTINUATION_ROOT,
    WORD_ROOT,
    Tables,
    Workspace,
    longest_token,
)


@step
def encode_symbols(start: int, stop: int, tables: Tables, work: Workspace, count: int) -> int:
    """Append the ids of the word in `work.cells[start:stop]` to the first lane. Returns the new count."""
    first, position = count, start
    while position < stop and stop - start <= tables.longest_word:
        root = WORD_ROOT if position == start else CONTINUATION_ROOT
        token, position = longest_token(work.cells, position, stop, root, tables)
        if token < 0:
            break
        put(work.cells, count, token)
        count += 1
    if position < stop:  # one part that has no token makes the whole word unknown
        put(work.cells, first, tables.unknown)
        return first + 1
    return count
