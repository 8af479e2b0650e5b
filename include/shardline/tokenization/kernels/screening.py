"""What is looked for in a text before its words: characters that make it unsafe, and added tokens."""

from shardline.jit import HIGH_BITS, Array, at, load8, lowest_bit, places_of, read_character, step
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
def _likely_starts(u64: Array, position: int, tables: Tables) -> int:
    """One bit for each of the 64 bytes from a position, set where an added token may start."""
    places = 0
    for index in range(0, len(tables.added_ranges), 2):
        places |= places_of(u64, position, at(tables.added_ranges, index), at(tables.added_ranges, index + 1))
    return places


@step
def next_added_token(
    text: Array, u64: Array, position: int, stop: int, tables: Tables, has_vectors: bool
) -> tuple[int, int, int]:
    """The next added token, and where it starts and ends; or -1 and `stop` twice."""
    while position < stop and len(tables.added_starts) > 1:
        if at(tables.added_starts, at(text, position) << 8 | at(text, position + 1)):
            token, end = longest_token(text, position, stop, ADDED_ROOT, tables)
            if token >= 0:
                return token, position, end
        position += 1
        while has_vectors and position < stop:
            skipped = lowest_bit(_likely_starts(u64, position, tables))
            position += skipped
            if skipped < 64:
                break
    return -1, stop, stop
