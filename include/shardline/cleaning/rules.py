"""Applies the spec's `clean` section to a batch."""

import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shardline.cleaning.hooks import load_hooks
from shardline.cleaning.languages import Languages
from shardline.cleaning.patterns import Pattern
from shardline.cleaning.quality.judging import judge_quality
from shardline.cleaning.redaction import redact
from shardline.cleaning.rewriting import rewrites_of
from shardline.cleaning.sieve import Sieve
from shardline.cleaning.trimming import stripped, trimmed_column
from shardline.errors import SpecError
from shardline.reasons import Reason
from shardline.spec.base import is_internal
from shardline.spec.cleaning import Clean


class Rules:
    def __init__(self, settings: Clean) -> None:
        self._settings = settings
        self._hooks = load_hooks(settings.hooks)
        self._rewrites = {keeping: rewrites_of(settings, keeping) for keeping in (True, False)}
        self.changes_text = bool(self._rewrites[True] or settings.redact or settings.hooks.map)
        self._keep, self._drop = (
            Pattern(each) if each else None for each in (settings.keep_pattern, settings.drop_pattern)
        )
        self._languages = Languages(settings.languages) if settings.languages else None

    def rewrite(self, sieve: Sieve, names: Sequence[str], keep_indentation: bool = True) -> None:
        """Run the map hooks, rewrite and trim the named columns, and redact all of them."""
        self.map(sieve)
        for name in names:
            texts = self.rewritten(sieve, sieve.column(name), keep_indentation)
            sieve.replace(name, trimmed_column(texts) if keep_indentation else stripped(texts))
        self.redact(sieve)

    def map(self, sieve: Sieve) -> None:
        for hook in self._settings.hooks.map:
            self._map(sieve, hook)

    def rewritten(self, sieve: Sieve, texts: pa.Array, keep_indentation: bool = True) -> pa.Array:
        for rule, rewrite in self._rewrites[keep_indentation].items():
            texts = sieve.counted(rule, texts, rewrite(texts))
        return texts

    def redact(self, sieve: Sieve) -> None:
        for name in sieve.frame.columns if self._settings.redact else ():
            texts = sieve.unredacted[name] = sieve.column(name)
            redacted = redact(texts, self._settings.redact)
            sieve.replace(name, redacted if is_internal(name) else sieve.counted("redact", texts, redacted))

    def judge(
        self, sieve: Sieve, names: Sequence[str], also: Sequence[str] = (), documents: Sequence[pa.Array] = ()
    ) -> None:
        """Set aside the rows where any named column is out of bounds, or all together, with `also`, are unwanted.

        The quality rules judge each of the `documents`, if there are any.
        """
        settings = self._settings
        columns = [sieve.frame[name] for name in names]
        for texts in columns:
            sieve.set_aside(texts.isna(), Reason.MISSING_TEXT)
            sieve.set_aside(texts == "", Reason.EMPTY_TEXT)
            if settings.min_chars > 1 or settings.max_chars:
                _bound(
                    sieve,
                    _characters(pa.array(texts), settings.min_chars, settings.max_chars),
                    settings.min_chars,
                    settings.max_chars,
                )
            if settings.min_words or settings.max_words:
                words = pc.utf8_split_whitespace(pc.utf8_ltrim_whitespace(pa.array(texts)))
                _bound(
                    sieve, pc.list_value_length(words).fill_null(0).to_numpy(), settings.min_words, settings.max_words
                )
        columns += [sieve.frame[name] for name in also]
        if self._keep:
            sieve.set_aside(~_any_match(columns, self._keep), Reason.NO_KEEP_MATCH)
        if self._drop:
            sieve.set_aside(_any_match(columns, self._drop), Reason.DROP_MATCH)
        if self._languages:
            standing = sieve.standing
            judged = [sieve.column(name) for name in (*names, *also)]
            standing[standing] = self._languages.foreign(*(texts.filter(standing) for texts in judged))
            sieve.set_aside(standing, Reason.LANGUAGE)
        if settings.quality:
            for paragraphs in [[each] for each in documents] or [list(map(sieve.column, (*names, *also)))]:
                judge_quality(sieve, paragraphs, settings.quality)

    def filter(self, sieve: Sieve) -> None:
        for hook in self._settings.hooks.filter:
            if not (standing := sieve.standing).any():
                return
            rows = sieve.frame.loc[standing, sieve.source_columns]
            keep = self._call(hook, rows)
            if isinstance(keep, pd.Series) and keep.index.sort_values().equals(rows.index):
                keep = keep.sort_index()
            if np.shape(keep) != (len(rows),) or np.asarray(keep).dtype != bool:
                raise SpecError(f"clean.hooks: {hook} must return one boolean for each row, with none missing.")
            standing[standing] = ~np.asarray(keep)
            sieve.set_aside(standing, Reason.FILTER_HOOK)

    def _map(self, sieve: Sieve, hook: str) -> None:
        if not (standing := sieve.standing).any():
            return
        before = sieve.frame.loc[standing, sieve.source_columns]
        after = self._call(hook, before.copy())
        same_rows = isinstance(after, pd.DataFrame) and after.index.sort_values().equals(before.index)
        if not same_rows or set(before.columns) - set(after.columns):
            raise SpecError(
                f"clean.hooks: {hook} must return a DataFrame with the index and columns that it was given. "
                "To drop rows, use a filter hook."
            )
        after = after[before.columns].sort_index().astype("str")
        sieve.rewritten[hook] += int((after.fillna("") != before.fillna("")).any(axis="columns").sum())
        sieve.frame[after.columns] = pd.concat([after, sieve.frame.loc[~standing, after.columns]]).sort_index()

    def _call(self, hook: str, rows: pd.DataFrame) -> Any:
        try:
            return self._hooks[hook](rows)
        except (Exception, SystemExit) as error:
            place = traceback.extract_tb(error.__traceback__)[:2][-1]
            raise SpecError(
                f"clean.hooks: {hook} failed at {place.filename}, line {place.lineno}: {type(error).__name__}: {error}"
                + (". A hook must return, not exit." if isinstance(error, SystemExit) else "")
            ) from None


def _characters(texts: pa.Array, *bounds: int | None) -> Any:
    """Each text's length, or its size in bytes where that is on the same side of every bound."""
    sizes = pc.binary_length(texts).fill_null(0).to_numpy().copy()
    doubtful = np.logical_or.reduce([(sizes >= bound) & (sizes <= 4 * bound) for bound in bounds if bound])
    sizes[doubtful] = pc.utf8_length(texts.filter(doubtful))
    return sizes


def _bound(sieve: Sieve, sizes: Any, least: int | None, most: int | None) -> None:
    sieve.set_aside(sizes < (least or 0), Reason.TOO_SHORT)
    sieve.set_aside(sizes > (most or np.inf), Reason.TOO_LONG)


def _any_match(columns: Sequence[pd.Series[str]], pattern: Pattern) -> Any:
    return np.logical_or.reduce([pattern.found_in(pa.array(column.fillna(""))) for column in columns])
