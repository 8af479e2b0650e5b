"""A tokenizer may give one unknown token for a whole run of characters, which hides how much of a text is lost."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

_ROWS_SEARCHED, _ROWS_MEASURED, _CHARACTERS_MEASURED = 2000, 32, 2000


class UnknownRuns:
    """Measures the runs in each column of ids. Rows come shuffled, so the first few stand for the rest."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._runs, self._characters = Counter[str](), Counter[str]()

    def measure(self, column: str, texts: pa.ChunkedArray, ids: pa.ChunkedArray, unknown_id: int) -> None:
        first = ids[:_ROWS_SEARCHED].combine_chunks()
        rows = pc.list_parent_indices(first).filter(pc.equal(first.flatten(), unknown_id)).unique()[:_ROWS_MEASURED]
        spelling = self._tokenizer.id_to_token(unknown_id)
        for row in rows.to_pylist():
            encoding = self._tokenizer.encode(text := texts[row].as_py()[:_CHARACTERS_MEASURED])
            for token, (start, stop) in zip(encoding.ids, encoding.offsets, strict=True):
                if token == unknown_id:
                    self._runs[column] += 1
                    self._characters[column] += max(len(text[start:stop].replace(spelling, "?").strip()), 1)

    def mean_length(self, column: str) -> float:
        return self._characters[column] / self._runs[column] if self._runs[column] else 1
