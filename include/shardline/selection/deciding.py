"""From every row's fingerprints to its fate."""

from datetime import date

import numpy as np

from shardline.jit import Array
from shardline.selection.fates import CONTAMINATED, TEST, TRAIN
from shardline.selection.labels import Classes, join_labels, split_labels
from shardline.selection.near_copies import Search, set_aside_near_copies
from shardline.selection.repeats import set_aside_leaks, set_aside_repeats
from shardline.selection.rows import Rows
from shardline.selection.splits import hashed_splits, stratified_splits
from shardline.spec import Spec
from shardline.spec.base import SPLITS

_EPOCH = date(1970, 1, 1)


def decide(rows: Rows, spec: Spec, cores: int = 1) -> Array:
    """Uses up `rows.columns`, to free each as soon as it can."""
    keys = rows.columns.get("group", rows.columns["folded"])
    fates, classes = _splits(rows, spec, keys), _classes(rows, spec)
    free = slice(rows.given_evaluation, None)
    low, high = rows.columns.pop("low"), rows.columns.pop("high")
    if spec.split.group_by or spec.split.from_date:  # or a correction could carry its text to another split
        set_aside_leaks(fates[free], low[free], high[free])
    if spec.clean.dedupe != "none":
        set_aside_repeats(fates[free], low[free], high[free], classes[free], spec.clean.on_conflict)
    del low, high

    while True:
        before = np.count_nonzero(fates <= TEST)
        if spec.split.stratify:
            standing = rows.given_evaluation + np.flatnonzero(fates[free] <= TEST)
            fates[standing] = stratified_splits(keys[standing], classes[standing], spec.ratios, spec.split.seed)
        _keep_splits_apart(rows, spec, fates, classes, cores)
        # Setting rows aside upsets exact shares. Mending those moves a few rows, which must be checked again.
        if not spec.split.stratify or np.count_nonzero(fates <= TEST) == before:
            return fates


def _splits(rows: Rows, spec: Spec, keys: Array) -> Array:
    fates = np.empty(len(keys), np.uint8)
    for unit, span in zip(rows.units, rows.spans, strict=True):
        fates[span] = hashed_splits(keys[span], spec.ratios, spec.split.seed)
        for number, split in enumerate(SPLITS[1:], 1):
            if unit.given_split == split:
                fates[span] = number
            elif split != "train" and (first := spec.split.from_date.get(split)):
                days = rows.columns["day"][span] if spec.split.date_column else ((unit.day or _EPOCH) - _EPOCH).days
                fates[span] = np.where(days >= (first - _EPOCH).days, number, fates[span])
    return fates


def _keep_splits_apart(rows: Rows, spec: Spec, fates: Array, classes: Array, cores: int) -> None:
    columns, split = rows.columns, spec.split
    if "contaminated" in columns:
        fates[columns["contaminated"] & (fates == TRAIN)] = CONTAMINATED
    placed_by_hash = not (spec.source.splits or split.from_date or split.stratify)
    if split.group_by and not placed_by_hash:
        set_aside_leaks(fates, columns["group"])
    if "group" in columns or not placed_by_hash:
        set_aside_leaks(fates, columns["folded"])
    if spec.finds_near_copies:
        signatures, across, within = columns["signature"], split.near_copies == "set_aside", spec.clean.dedupe == "near"
        search = Search(signatures, signatures.view(np.int64), fates, columns.get("answer", classes), across, within)
        set_aside_near_copies(search, rows.given_evaluation, cores)


def _classes(rows: Rows, spec: Spec) -> Array:
    """A number for each row, equal where labels are equal but for their spelling."""
    cells = [split_labels(cell) for cell in rows.label_cells]
    spellings = {spelling: 1 for cell in cells for spelling in cell}
    name_of = Classes(spellings, dict.fromkeys(spellings), getattr(spec.task, "labels", None)).name_of
    names = [join_labels(name_of[spelling] for spelling in cell) for cell in cells]
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.array([numbers[name] for name in names] or [0], np.int32)[rows.labels]
