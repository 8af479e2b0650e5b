"""All that `select` may know of a row."""

import pyarrow as pa

from shardline.cleaning.hashing import buffers_of, exact_hashes, folded_hashes
from shardline.cleaning.sieve import LABEL
from shardline.kinds import Kind


def fingerprints_of(rows: pa.Table, kind: Kind) -> pa.Table:
    texts = {name: buffers_of(rows[name]) for name in {*kind.identity, *kind.prompt}}
    exact = exact_hashes([texts[name] for name in kind.identity])
    prints = {"low": exact[:, 0], "high": exact[:, 1], "folded": folded_hashes([texts[name] for name in kind.prompt])}
    if LABEL in rows.column_names:
        prints["label"] = rows[LABEL]
    return pa.table(prints)
