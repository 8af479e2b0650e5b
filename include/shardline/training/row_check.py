"""Notices when a language model's rows were cut or packed again on their way to the collator, as TRL does."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardline.catalog.manifest import Manifest
from shardline.spec.shard_schema import SEQ_LENGTHS

SET_UP = "set the trainer up with **shardline.for_trainer(uri, args)"


class RowCheck(NamedTuple):
    column: str
    packed: bool
    longest: int
    """The most tokens that a stored example may have."""
    endings: frozenset[int]
    """The tokens that examples end with, unless they have `full` tokens or more. Empty if that may be any."""
    full: int

    def require_as_stored(self, cells: Mapping[str, Sequence[NDArray[Any]]], has_lengths: bool) -> None:
        ids = cells[self.column]
        lengths = cells.get(SEQ_LENGTHS.name) or [np.array([len(each)]) for each in ids]
        if has_lengths != self.packed or max(each.max() for each in lengths) > self.longest:
            harm = "were packed again, which loses the bounds of their examples"
        elif not all(map(self._are_whole, ids, lengths, strict=True)):
            harm = "were cut, which loses their ends"
        else:
            return
        raise ValueError(
            f"These rows {harm}. TRL does that by its max_length and packing: {SET_UP}. "
            "For shorter rows, build the dataset with a lower tokenizer.max_length."
        )

    def _are_whole(self, ids: NDArray[Any], sizes: NDArray[Any]) -> bool:
        if len(ids) != sizes.sum():
            return False
        return not self.endings or self.endings.issuperset(ids[sizes.cumsum() - 1][sizes < self.full].tolist())


def row_check_of(manifest: Manifest) -> RowCheck | None:
    """None unless a row is one sequence of which each token is predicted from those before it."""
    if len(manifest.sequences) > 1 or not any(column.is_next_token for column in manifest.columns):
        return None
    stats = [unit.tokens for unit in manifest.units if unit.tokens.examples]
    rounded = max(length for each in stats for length in each.lengths)  # down, to two digits
    is_known = not (manifest.examples_continue and manifest.packed) and all(each.endings for each in stats)
    return RowCheck(
        column=manifest.sequences[0].name,
        packed=manifest.packed,
        longest=min(manifest.max_length, rounded + rounded // 10),
        endings=frozenset(token for each in stats for token in each.endings if is_known),
        # A row of an example that goes on may have given one token to the next.
        full=manifest.max_length - 1 if manifest.examples_continue else manifest.max_length,
    )
