"""Long texts into pieces that tokenize by themselves, so that no GPU thread has far more to do than the rest."""

from shardline.jit import Array, at, kernel, read_character, step
from shardline.tokenization.kernels.layout import LETTER, LOWER, UPPER, Tables
from shardline.tokenization.kernels.words import class_before

PIECE_BYTES = 256
_LETTERS = LETTER | UPPER | LOWER


@step
def _is_safe_cut(text: Array, position: int, tables: Tables) -> bool:
    """Every family starts a new word at a single space between two letters."""
    if at(text, position) != 0x20:
        return False
    following = read_character(text, position + 1)[0]
    return class_before(text, position, tables) & _LETTERS != 0 and at(tables.classes, following) & _LETTERS != 0


@kernel
def cut_texts(text: Array, offsets: Array, piece_bytes: int, tables: Tables, bounds: Array, first: Array) -> int:
    """Fill in the pieces' bounds and each text's first piece. Returns the number of pieces."""
    count = 0
    for row in range(len(offsets) - 1):
        first[row], bounds[count] = count, offsets[row]
        count += 1
        position = offsets[row] + piece_bytes
        while position < offsets[row + 1] - piece_bytes // 4:
            if _is_safe_cut(text, position, tables):
                bounds[count] = position
                count += 1
                position += piece_bytes
            else:
                position += 1
    first[len(offsets) - 1], bounds[count] = count, offsets[len(offsets) - 1]
    return count
