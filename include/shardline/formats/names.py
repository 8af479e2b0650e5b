"""When two spellings name one column: `Ticket ID`, `ticket_id` and `ticketId` do, but `_id` is not `id`."""

from functools import lru_cache, reduce

from shardline.jit import step

_HASH_BITS = 41
_HASH_MASK = (1 << _HASH_BITS) - 1
_AFTER_LETTER = 1
_SPACES = (0xA0, 0x202F, 0x3000, 0xFEFF)
_LONGEST_NAME = 1000


@step
def extend_hash(hashed: int, point: int) -> int:
    return ((hashed & _HASH_MASK) * 1_114_117 + point + 1) & _HASH_MASK


@step
def extend_folded(folded: int, point: int) -> int:
    """A name's hash with one more character. Its top bits hold back a `_` or `-` until the next one is known."""
    if point <= 0x20 or point in _SPACES:
        return folded
    held, point = folded >> _HASH_BITS, point | 0x20 if 0x41 <= point <= 0x5A else point
    if 0x61 <= point <= 0x7A or 0x30 <= point <= 0x39 or point >= 0x80:
        return extend_hash(folded, point) | _AFTER_LETTER << _HASH_BITS
    if held == _AFTER_LETTER and point in (0x2D, 0x5F):
        return folded & _HASH_MASK | point << _HASH_BITS
    return extend_hash(extend_hash(folded, held) if held > _AFTER_LETTER else folded, point)


@lru_cache(4096)
def fold_name(name: str) -> int:
    """Equal for two spellings of one name. The JSON scanner does the same, but for the case of non-ASCII letters."""
    return reduce(extend_folded, map(ord, name[:_LONGEST_NAME].casefold()), 0)
