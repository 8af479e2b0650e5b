"""The part of `select` that loads fingerprints and decides each row's fate."""

from collections import Counter

import numpy as np
import pyarrow as pa

from shardline.catalog.tables import encode_arrow
from shardline.jit import Array
from shardline.selection import fates
from shardline.selection.deciding import decide
from shardline.selection.labels import split_labels
from shardline.selection.rows import Rows, UnitFacts
from shardline.spec.base import SPLITS
from shardline.stages.descriptors import Choice, Selected
from shardline.stages.fingerprint_packs import load_fingerprints, pack_keys
from shardline.stages.run import Run
from shardline.threads import ahead


def select_rows(run: Run) -> Selected:
    rows = Rows([UnitFacts(unit.counts.kept, bundle.day, bundle.split) for unit, bundle in run.units])
    list(ahead(lambda numbered: rows.fill(*numbered), enumerate(load_fingerprints(run)), run.worker_count))
    fate = decide(rows, run.spec, run.worker_count)
    cells = [split_labels(cell) for cell in rows.label_cells]
    choices = [_choice(run, fate[span], rows.labels[span], cells) for span in rows.spans]
    return Selected(choices=choices, packs=pack_keys(run))


def _choice(run: Run, fate: Array, labels: Array, cells: list[list[str]]) -> Choice:
    counts = dict(zip(fates.NAMES, np.bincount(fate, minlength=len(fates.NAMES)).tolist(), strict=True))
    spellings = {split: Counter[str]() for split in SPLITS}
    for number, split in enumerate(SPLITS if cells else ()):
        codes, totals = np.unique(labels[fate == number], return_counts=True)
        for code, total in zip(codes.tolist(), totals.tolist(), strict=True):
            spellings[split].update(dict.fromkeys(cells[code], total))
    return Choice(
        fates=run.artifacts.put("cache/fates", encode_arrow(pa.table({"fate": fate}), "zstd"), unless_present=True),
        set_aside={reason: count for reason, count in counts.items() if count and reason not in SPLITS},
        labels={split: dict(sorted(spellings[split].items())) for split in SPLITS},
        kept={split: counts[split] for split in SPLITS},
    )
