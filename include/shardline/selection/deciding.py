"""From every row's fingerprints to its fate."""

from datetime import date
from typing import NamedTuple

import numpy as np

from shardline.fingerprints.schema import Fingerprint
from shardline.jit import Array
from shardline.labels.classes import AWAITED, Classes, join_labels, split_labels
from shardline.selection.claims import follow_claims, move_drawn, set_aside_claimed, splits_of
from shardline.selection.fates import (
    AWAITING_LABEL,
    CONTAMINATED,
    GONE,
    LABEL_CONFLICT,
    LEAK,
    NEAR_COPY,
    TEST,
    TRAIN,
    Fates,
)
from shardline.selection.near_copies import Crowds, Search, set_aside_near_copies
from shardline.selection.repeats import first_of_equals, set_aside_leaks, set_aside_repeats
from shardline.selection.rows import Rows
from shardline.selection.splits import hashed_splits, stratified_splits
from shardline.spec import AnySpec
from shardline.spec.base import SPLITS

_EPOCH = date(1970, 1, 1)


class Decision(NamedTuple):
    fates: Fates
    crowds: list[Crowds]


def decide(rows: Rows, spec: AnySpec, cores: int = 1, free_of_claims: bool = False) -> Decision:
    """Each row's fate.

    No row stands against a claim, except that exact shares cannot follow claims: see `held_back`.
    """
    claims = None if free_of_claims or spec.split.stratify or not rows.claims.any() else rows.claims
    keyed = spec.keyed and not spec.split.group_by
    drawn_by = rows.columns[Fingerprint.RECORD_KEY] if keyed else rows.keys
    fates, classes = Fates.of(_splits(rows, spec, drawn_by)), classes_of_rows(rows, spec)
    free = slice(rows.given_evaluation, rows.present)
    low, high = rows.columns[Fingerprint.EXACT_LOW], rows.columns[Fingerprint.EXACT_HIGH]
    if not spec.split.group_by:  # train has an opening anyway, so such a row would test nothing new
        move_drawn(fates.codes, rows.only_opening[rows.only_opening >= free.start], np.array(TRAIN), spec.ratios)
    if spec.keyed:
        _follow_keys(fates, rows, spec)
    if claims is not None and (spec.keyed or not spec.split.group_by):
        follow_claims(fates.codes, rows, spec)
    if spec.split.group_by or spec.split.from_date:  # or a correction could carry its text to another split
        if claims is not None:
            set_aside_claimed(fates, low, claims)
        set_aside_leaks(fates[free], low[free], high[free])
    if spec.clean.dedupe != "none":
        due = fates.codes[rows.retracted] <= TEST
        fates.set_aside(rows.retracted[due], LABEL_CONFLICT, len(fates.codes) + rows.retractions[due])
        set_aside_repeats(fates[free], low[free], high[free], classes[free], spec.clean.on_conflict)

    crowds: list[Crowds] = []
    while True:
        before = np.count_nonzero(fates.standing)
        if spec.split.stratify:
            standing = rows.given_evaluation + np.flatnonzero(fates[free].standing)
            fates.codes[standing] = stratified_splits(
                drawn_by[standing], classes[standing], spec.ratios, spec.split.seed
            )
        crowds += _keep_splits_apart(rows, spec, fates, classes, cores, claims)
        # Setting rows aside upsets exact shares. Mending those moves a few rows, which must be checked again.
        if not spec.split.stratify or np.count_nonzero(fates.standing) == before:
            return Decision(fates, crowds)


def _follow_keys(fates: Fates, rows: Rows, spec: AnySpec) -> None:
    for outcome in rows.by_key if spec.split.from_date else ():  # or an edit would carry its key to a later split
        fates.codes[outcome.heirs] = fates.codes[outcome.ancestors]
    if (awaited := rows.label_cells.get(AWAITED)) is not None:
        fates.codes[: rows.present][rows.labels[: rows.present] == awaited] = AWAITING_LABEL
    for outcome in rows.by_key:
        fates.set_aside(outcome.losers, outcome.reasons, outcome.winners)
    if not spec.split.group_by:  # two keys with one text need not cost either its row
        equals, earliest = first_of_equals(fates, rows.keys)
        free = equals >= rows.given_evaluation
        move_drawn(fates.codes, equals[free], fates.codes[earliest[free]], spec.ratios)


def held_back(rows: Rows, spec: AnySpec, fates: Array, cores: int) -> Array:
    """The rows that the spec puts in one split, by file or by rank, while a claim holds them to another."""
    if spec.split.stratify:
        bound = Fates.of(fates.copy())
        set_aside_claimed(bound, rows.columns[Fingerprint.EXACT_LOW], rows.claims)
        _keep_splits_apart(rows, spec, bound, classes_of_rows(rows, spec), cores, rows.claims)
        return np.isin(bound.codes, [LEAK, NEAR_COPY]) & (bound.codes != fates)
    lost = fates == LEAK
    lost[: rows.given_evaluation] |= fates[: rows.given_evaluation] == NEAR_COPY
    return lost & decide(rows, spec, cores, free_of_claims=True).fates.standing if lost.any() else lost


def _splits(rows: Rows, spec: AnySpec, keys: Array) -> Array:
    fates = np.full(len(keys), GONE, np.uint8)
    for unit, span in zip(rows.units, rows.spans, strict=True):
        if unit.gone:
            continue
        fates[span] = hashed_splits(keys[span], spec.parts[unit.source].ratios, spec.split.seed)
        for number, split in enumerate(SPLITS[1:], 1):
            if unit.given_split == split:
                fates[span] = number
            elif split != "train" and (first := spec.split.from_date.get(split)):
                file_day = ((unit.day or _EPOCH) - _EPOCH).days
                days = rows.columns[Fingerprint.DAY][span] if spec.split.date_column else file_day
                fates[span] = np.where(days >= (first - _EPOCH).days, number, fates[span])
    return fates


def _keep_splits_apart(
    rows: Rows, spec: AnySpec, fates: Fates, classes: Array, cores: int, claims: Array | None
) -> list[Crowds]:
    columns, split = rows.columns, spec.split
    if Fingerprint.CONTAMINATED in columns:
        fates.codes[columns[Fingerprint.CONTAMINATED] & (fates.codes == TRAIN)] = CONTAMINATED
    placed_by_hash = not (spec.gives_splits or split.from_date or split.stratify)
    if spec.keyed and claims is not None:
        set_aside_claimed(fates, columns[Fingerprint.RECORD_KEY], claims)
    if split.group_by and not placed_by_hash:
        if claims is not None:
            set_aside_claimed(fates, columns[Fingerprint.SPLIT_KEY], claims)
        set_aside_leaks(fates, columns[Fingerprint.SPLIT_KEY])
    if claims is not None:
        set_aside_claimed(fates, columns[Fingerprint.PROMPT], claims)
        if Fingerprint.SPLIT_KEY in columns and not split.group_by:  # the text as it was read, under whatever rules
            set_aside_claimed(fates, columns[Fingerprint.SPLIT_KEY], claims)
    if Fingerprint.SPLIT_KEY in columns or not placed_by_hash or claims is not None:
        set_aside_leaks(fates, columns[Fingerprint.PROMPT])
    return _set_aside_near_copies(rows, spec, fates, classes, cores, claims) if spec.finds_near_copies else []


def _set_aside_near_copies(
    rows: Rows, spec: AnySpec, fates: Fates, classes: Array, cores: int, claims: Array | None
) -> list[Crowds]:
    signatures, classes = rows.columns[Fingerprint.SIGNATURE], rows.columns.get(Fingerprint.ANSWER, classes)
    across, within = spec.split.near_copies == "set_aside", spec.clean.dedupe == "near"
    standing, searched, claimed = fates.standing, fates.codes.copy(), None
    if claims is not None and across:
        claimed = (claims != 0) & rows.having(Fingerprint.SIGNATURE)
        searched[claimed & ~standing] = splits_of(claims[claimed & ~standing])
        if within:  # a claim keeps other splits away, but no row is a duplicate of it
            classes = np.where(standing, classes, np.arange(-len(standing), 0, dtype=np.int32))
    search = Search(signatures, signatures.view(np.int64), searched, classes, across, within)
    winners, crowds = set_aside_near_copies(search, rows.given_evaluation, cores, first=claimed)
    lost = np.flatnonzero(standing & (searched > TEST))
    fates.set_aside(lost, searched[lost], winners[lost])
    return crowds


def classes_of_rows(rows: Rows, spec: AnySpec) -> Array:
    """A number for each row, equal where labels agree."""
    for name in (Fingerprint.VALUE, Fingerprint.LABEL_SEQUENCE):
        if name in rows.columns:
            return rows.columns[name]
    return classes_of_codes(rows, spec)[rows.labels]


def classes_of_codes(rows: Rows, spec: AnySpec) -> Array:
    """A number for each label code, equal where labels are equal but for their spelling."""
    cells = [split_labels(cell) for cell in rows.label_cells]
    spellings = {spelling: 1 for cell in cells for spelling in cell}
    name_of = Classes(spellings, dict.fromkeys(spellings), spec.declared_labels).name_of
    names = [join_labels(name_of[spelling] for spelling in cell) for cell in cells]
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.array([numbers[name] for name in names] or [0], np.int32)
