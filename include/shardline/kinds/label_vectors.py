"""Labels written as vectors such as `[1, 0, 0, 1]`, in which a class is a position."""

import re
from collections.abc import Sequence

_BIT = r"""["']?+(?:[01](?:\.0*+)?+|true|false)["']?+"""
_VECTOR = re.compile(rf"[\[({{]?+\s*+{_BIT}(?:[\s,;|]++{_BIT})++\s*+[\])}}]?+", re.IGNORECASE)


def bits_of(cell: str) -> list[bool]:
    """A cell's zeros and ones. Empty unless it has two or more, and nothing else."""
    if not _VECTOR.fullmatch(cell := cell.strip()):
        return []
    return [bit in ("1", "true") for bit in re.findall(r"(?<![.\d])[01]|true|false", cell.lower())]


def are_vectors(cells: Sequence[list[bool]], rows: Sequence[int], pairs_too: bool) -> bool:
    """Whether cells are multi-hot vectors.

    Given `bits_of` each distinct cell, and its rows. A list of the classes 0 and 1 has neither of them twice.
    """
    repeating = sum(count for bits, count in zip(cells, rows, strict=True) if len(bits) > 2)
    if 2 * repeating > sum(rows):
        return True
    pairs = sum(count for bits, count in zip(cells, rows, strict=True) if bits)
    return pairs_too and 10 * pairs > 9 * sum(rows) and any(bits not in ([], [False, True]) for bits in cells)
