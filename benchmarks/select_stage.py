"""Time and peak memory of deciding the fates of many rows. Usage: select_stage.py MILLIONS [template]

Fingerprints are random, with 3% exact repeats and 3% near copies. With `template`, all rows are 70% alike instead.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from shardline.fingerprints.schema import BANDS
from shardline.machine import usable_cores
from shardline.selection.deciding import decide
from shardline.selection.fates import NAMES
from shardline.selection.rows import Rows, UnitFacts
from shardline.spec import load_spec

UNIT = 200_000


def fingerprints(rng: np.random.Generator, template: bool) -> pa.Table:
    hashes = rng.integers(-(2**63), 2**63, (3, UNIT))
    signatures = rng.integers(0, 2**32, (UNIT, BANDS), np.uint32)
    if template:
        for nibble in range(8):
            signatures[rng.random(signatures.shape, np.float32) < 0.82] &= ~np.uint32(0xF << 4 * nibble)
    copies = UNIT * 3 // 100
    hashes[:, -copies:], signatures[-2 * copies :] = hashes[:, copies : 2 * copies], signatures[: 2 * copies]
    labels = pa.DictionaryArray.from_arrays(rng.integers(0, 2, UNIT, np.int32), ['["a"]', '["b"]'])
    signature = pa.FixedSizeListArray.from_arrays(signatures.ravel(), BANDS)
    return pa.table([*hashes, labels, signature], ["low", "high", "folded", "label", "signature"])


def main(millions: str, shape: str = "") -> None:
    rng, rows = np.random.default_rng(0), Rows([UnitFacts(UNIT, None, None)] * (int(millions) * 10**6 // UNIT))
    for unit in range(len(rows.units)):
        rows.fill(unit, fingerprints(rng, shape == "template"))
    spec, started = load_spec(Path(__file__).parents[1] / "include/specs/support_tickets.yaml"), time.perf_counter()
    fates = decide(rows, spec, usable_cores()).fates.codes
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{seconds:.1f} s, {peak / 1e9:.2f} GB:", dict(zip(NAMES, np.bincount(fates).tolist(), strict=False)))


if __name__ == "__main__":
    main(*sys.argv[1:])
