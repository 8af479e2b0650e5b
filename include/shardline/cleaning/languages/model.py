"""py3langid's model as tables for the kernels. They are kept in the machine's cache, since the library loads slowly."""

import unicodedata
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from shardline.cleaning.languages.features import ROW_SHIFT, SLOT, packed_moves
from shardline.cleaning.languages.preparing import character_traits
from shardline.cleaning.languages.scoring import CLASSES
from shardline.jit import Array, code_key
from shardline.machine import cached_folder

LEVELS = 255


class _NumberedMoves:
    """The moves as the library reads them: by row and then byte, to a state's number."""

    def __init__(self, moves: Array, states: Array) -> None:
        self._moves, self._numbers = moves.T.flat, {state: number for number, state in enumerate(states.tolist())}

    def __getitem__(self, index: int) -> int:
        return self._numbers[self._moves[index]]


class Model:
    """By slot and class, a weight is `step * (coarse + fine / LEVELS)`, but for a constant that favours no class."""

    def __init__(self, folder: Path) -> None:
        def table(name: str) -> Array:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

        # Copies get huge pages, which spare the kernels' scattered reads most of their address translations.
        self.moves, self.coarse = table("moves").copy(), table("coarse").copy()
        self.fine, self.step = table("fine"), float(table("step")[0])
        self.priors, self.classes, self.characters = table("priors"), table("classes").tolist(), table("characters")
        self._weights, self._states = table("weights"), table("states")
        self.key = folder.name

    @cached_property
    def library(self) -> Any:
        from py3langid.langid import LanguageIdentifier

        moves, rows = _NumberedMoves(self.moves, self._states), (self._states >> ROW_SHIFT).tolist()
        features = ((self._states & SLOT).astype(np.int64) - 1).tolist()
        return LanguageIdentifier(
            self._weights, self.priors, self.classes, moves, features, norm_probs=True, tk_row=rows
        )


@cache
def load_model() -> Model:
    key = code_key(_write_tables, version("py3langid"), unicodedata.unidata_version)
    return Model(cached_folder(f"languages/{key}", _write_tables))


def _write_tables(folder: Path) -> None:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    library = LanguageIdentifier.from_model_file(MODEL_FILE)
    levels = library.nb_ptc.astype(np.float32)
    levels -= levels.min()
    levels /= (step := levels.max() / LEVELS)
    coarse, fine = np.zeros((2, len(levels) + 1, CLASSES), np.uint8)
    coarse[1:, : levels.shape[1]] = rounded = levels.round()
    levels -= rounded
    fine[1:, : levels.shape[1]] = ((levels + 0.5) * LEVELS).round()
    moves, states = packed_moves(library)
    tables = {
        "moves": moves,
        "states": states,
        "coarse": coarse,
        "fine": fine,
        "step": [step],
        "weights": library.nb_ptc,
        "priors": library.nb_pc,
        "classes": library.nb_classes,
        "characters": character_traits(),
    }
    for name, table in tables.items():
        np.save(folder / name, table)
