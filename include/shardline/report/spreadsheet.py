"""Rejects as a CSV file that a spreadsheet shows as text. The records are anyone's, and may hold formulas."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from shardline.catalog.manifest import StoredFile
from shardline.catalog.rejects import REJECTS, decode_rejects, spell_winner
from shardline.storage import Store

_LONGEST_CELL = 16_000
# Where a cell may begin, since some locales split at semicolons and take no notice of our quotes.
_FORMULA = r"""(^|[;\t\r\n])([\s\p{Z}\p{C}"]*[=+\-@＝＋－＠])"""


def rejects_csv(store: Store, files: Iterable[StoredFile]) -> Iterator[bytes]:
    yield ",".join(REJECTS.names).encode() + b"\n"
    for data in filter(None, (store.read_large(file.path) for file in files)):
        table = decode_rejects(data)
        winners = pa.chunked_array([map(spell_winner, table["beaten_by"].to_pylist())], pa.string())
        columns = dict(zip(table.column_names, table.columns, strict=True)) | {"beaten_by": winners}
        cells = {name: each if pa.types.is_integer(each.type) else _inert(each) for name, each in columns.items()}
        csv.write_csv(pa.table(cells), sink := pa.BufferOutputStream(), csv.WriteOptions(include_header=False))
        yield sink.getvalue().to_pybytes()


def _inert(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = pc.utf8_slice_codeunits(texts, 0, _LONGEST_CELL)
    return pc.replace_substring_regex(texts, _FORMULA, r"\1'\2")
