"""What is looked for in a text before its words: characters that make it unsafe, and added tokens."""

from shardline.jit import HIGH_BITS, Array, at, load8, read_character, step
from shardline.tokenization.kernels.layout import (
    ADDED_ROOT,
    JOINS,
    REORDERS,
    UNSAFE,
    Tables,
    longest_token,
)

_SHORT_GRAPHEME = 6
"""SentencePiece's normalizer looks up a grapheme of fewer bytes as a whole, and a longer one by character."""


@step
def is_safe(text: Array, u64: Array, position: int, stop: int, tables: Tables) -> bool:
    """Whether normalizing the text is the same as normalizing each character by itself."""
    before, before_size = 0, _SHORT_GRAPHEME
    while position < stop:
        if (load8(u64, position) | load8(u64, position + 8)) & HIGH_BITS == 0:  # ASCII is always safe
            position, before, before_size = position + 16, 0, 1
            continue
        point, after = read_character(text, position)
        hazard = at(tables.hazards, point)
        if hazard == UNSAFE or hazard == before == REORDERS:
            return False
        if hazard == JOINS and before_size + after - position < _SHORT_GRAPHEME:
            return False
        position, before, before_size = after, hazard, after - position
    return True


@step
def next_added_token(text: Array, position: int, stop: int, tables: Tables) -> tuple[int, int, int]:
    """The next added token, and where it starts and ends; or -1 and `stop` twice."""
    for start in range(position, stop if len(tables.added_starts) > 1 else position):
        if at(tables.added_starts, at(text, start) << 8 | at(text, start + 1)):
            token, end = longest_token(text, start, stop, ADDED_ROOT, tables)
            if token >= 0:
                return token, start, end
    return -1, stop, stop
