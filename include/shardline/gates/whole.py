"""Gates on a whole version: is it what its spec and its history imply?"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from shardline.gates.chance import is_unlikely
from shardline.gates.evidence import ENOUGH_ROWS, Finding, exceeds
from shardline.reasons import LOW_QUALITY, Reason
from shardline.spec.base import SplitName
from shardline.wording import some

_UNASKED = {
    Reason.OVER_MAX_LENGTH: "Raise tokenizer.max_length or, for chats, set task.too_long to cut",
    Reason.SPECIAL_TOKEN: "If messages mean the tokens that they spell, list those in tokenizer.parse_special_tokens",
    Reason.NEAR_COPY: "Keep related rows together with split.group_by, or set split.near_copies to keep",
    Reason.LEAK: "Rows that share a text or a group fall in different splits: check split and source.splits",
}
_AFTER_QUALITY = (
    *_UNASKED,
    *(Reason.DUPLICATE, Reason.NEAR_DUPLICATE, Reason.LABEL_CONFLICT, Reason.CONTAMINATED),
    *(Reason.SUPERSEDED, Reason.DELETED, Reason.AWAITING_LABEL),
)
_MOST_LOW_QUALITY = 0.9
"""Whoever asks for `clean.quality` expects to lose many rows, but not nearly all."""
_SLACK = 0.1
"""How much worse than it was waived a share may become."""
_DRAWS_OF_MANY_ROWS = 200
_ENOUGH_GROUPS, _ENOUGH_EVEN_GROUPS = 10, 3


class Clusters(NamedTuple):
    """The sets of rows that take one split together."""

    number: int
    effective: float
    """As many of equal size would vary as much."""


class Spelling(NamedTuple):
    """How many of some files' examples have special tokens that were encoded as letters."""

    files: Sequence[str]
    examples: int
    spelled: int
    tokens: frozenset[str]


@dataclass
class Whole:
    day: date
    latest: str | None
    newest: str | None
    """Differs during a rollback."""
    splits: Mapping[SplitName, int]
    set_aside: Mapping[str, int]
    rows_due: int
    """The rows of `latest` that the spec still asks for."""
    gone_by_day: Mapping[date | None, int]
    """Those of them that are gone, with no later row in their place."""
    more_set_aside: Mapping[str, int]
    ratios: Mapping[SplitName, float]
    """Of the splits that are drawn."""
    held_out: list[SplitName]
    """The splits that files or dates must fill."""
    group_by: str | None
    clusters: Callable[[], Clusters]
    """Reads every fingerprint."""
    pair: Sequence[str] = ()
    """The text columns, if pairs are grouped by the first."""
    spellings: Sequence[Spelling] = ()
    was_read_by_line: bool = False
    """`latest` took every plain file line by line, and the spec no longer says so."""


def is_no_worse(shares: Mapping[str, float], accepted: Mapping[str, float]) -> bool:
    return bool(shares) and all(name in accepted and share <= accepted[name] + _SLACK for name, share in shares.items())


def rows_lost(whole: Whole, limit: float) -> Finding | None:
    if not whole.rows_due:
        return None
    gone = max(sum(whole.gone_by_day.values()), whole.rows_due - sum(whole.splits.values()))
    text = f"{gone:,} of the {whole.rows_due:,} rows of {whole.latest} are gone"
    if not exceeds(gone, whole.rows_due, limit):
        return Finding(True, text)
    if days := sorted(str(day) for day, rows in whole.gone_by_day.items() if day and rows):
        text += f", from {some(days)}"
    if whole.more_set_aside:
        text += f"; newly set aside: {_listed(whole.more_set_aside)}"
    if whole.was_read_by_line:
        text += ". Each file of source code is now one record; source.text_record: line reads it as before"
    return Finding(False, f"{text}. Restore the files or undo the change to the spec")


def set_aside(whole: Whole, limit: float) -> Finding | None:
    unasked, quality = _unasked(whole, limit), low_quality(whole, max(limit, _MOST_LOW_QUALITY))
    if not quality:
        return unasked
    if not unasked or unasked.passes:
        return quality
    return Finding(False, f"{quality.text}. Also, {unasked.text}", {**quality.shares, **unasked.shares})


def low_quality(whole: Whole, limit: float) -> Finding | None:
    """A finding only if `clean.quality` sets aside more than this share of the rows."""
    counts = {str(reason): count for reason in LOW_QUALITY if (count := whole.set_aside.get(reason))}
    lost = sum(counts.values())
    rows = lost + sum(whole.splits.values()) + sum(whole.set_aside.get(reason, 0) for reason in _AFTER_QUALITY)
    if not lost or not exceeds(lost, rows, limit):
        return None
    commonest = max(counts, key=counts.__getitem__)
    return Finding(
        False,
        f"clean.quality leaves {rows - lost:,} of {rows:,} rows ({1 - lost / rows:.1%}), with {counts[commonest]:,} "
        f"set aside as {commonest}. Its rules are for documents of prose: for other data, take it out",
        {"low quality": lost / rows},
    )


def _unasked(whole: Whole, limit: float) -> Finding | None:
    counts = {str(reason): count for reason in _UNASKED if (count := whole.set_aside.get(reason))}
    if not (lost := sum(counts.values())):
        return None
    rows = lost + sum(whole.splits.values())
    text = f"{lost:,} of {rows:,} usable rows ({lost / rows:.0%}) are set aside: {_listed(counts)}"
    if not exceeds(lost, rows, limit):
        return Finding(True, text)
    advice = _UNASKED[Reason(max(counts, key=counts.__getitem__))]
    return Finding(False, f"{text}. {advice}", {"rows": lost / rows})


def spelled(whole: Whole, limit: float) -> Finding | None:
    """Judge the share that spells special tokens, in the version and in each large part of it."""
    if not (found := [part for part in whole.spellings if part.spelled]):
        return None
    rows, examples = sum(part.spelled for part in found), sum(whole.splits.values())
    if rows <= limit * examples and (
        worst := [part for part in found if part.examples >= ENOUGH_ROWS and part.spelled > limit * part.examples]
    ):
        found, rows, examples = worst, sum(part.spelled for part in worst), sum(part.examples for part in worst)
    tokens = json.dumps(sorted({token for part in found for token in part.tokens}), ensure_ascii=False)
    text = f"{rows / examples:.0%} of {examples:,} rows spell special tokens, which are encoded as letters"
    if rows <= limit * examples:
        return Finding(True, text)
    files = some([file for part in found for file in part.files])
    fix = f"If the text or task.template means the tokens, add {tokens} to tokenizer.parse_special_tokens"
    return Finding(False, f"{text}, in {files}. {fix}", {"rows": rows / examples})


def split_skew(whole: Whole, limit: float) -> Finding | None:
    if empty := [split for split in whole.held_out if not whole.splits.get(split)]:
        text = f"no row is left for {' or '.join(empty)}. Check source.splits, split.from_date and source.window_days"
        return Finding(False, text, dict.fromkeys(empty, 1.0))
    if len(whole.ratios) < 2 or not (rows := sum(whole.splits.get(split, 0) for split in whole.ratios)):
        return None
    shares = {split: whole.splits.get(split, 0) / rows for split in whole.ratios}
    text = ", ".join(f"{split} has {shares[split]:.1%} for {100 * due:g}%" for split, due in whole.ratios.items())

    def far_off(draws: float) -> list[SplitName]:
        far = (split for split, due in whole.ratios.items() if not due / limit <= shares[split] <= due * limit)
        return [split for split in far if is_unlikely(shares[split], whole.ratios[split], draws)]

    if not far_off(rows) or not (skewed := far_off(_draws(whole, rows))):
        return Finding(True, text)
    fix = (
        f"The groups of {whole.group_by!r} are too few or too uneven: choose another split.group_by"
        if whole.group_by
        else "Rows with one prompt share a split: check the task's columns and split.stratify, or set split.group_by"
    )
    if whole.pair:
        fix = (
            f"Pairs with one {whole.pair[0]!r} share a split, and its values are too few or too uneven. "
            f"If they may be in several splits, set split.group_by to {whole.pair[1]!r}"
        )
    if whole.newest:
        fix += f". Published rows keep their splits; to draw them again, set split.resplit_after to {whole.newest}"
    sizes = {
        str(split): abs(shares[split] - (due := whole.ratios[split])) / max(shares[split], due) for split in skewed
    }
    return Finding(False, f"of {rows:,} rows, {text}. {fix}", sizes)


def _draws(whole: Whole, rows: int) -> float:
    """How many independent draws gave the splits. Where so few that the ratios are out of reach, that is no excuse."""
    clusters = whole.clusters()
    if not whole.group_by or whole.pair:
        return max(clusters.effective, min(rows, _DRAWS_OF_MANY_ROWS))
    too_few = clusters.number < _ENOUGH_GROUPS or clusters.effective < _ENOUGH_EVEN_GROUPS
    return rows if too_few else clusters.effective


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[reason]:,} {reason}" for reason in sorted(counts, key=lambda reason: -counts[reason]))
