"""A source of a mix may lack the column of `split.group_by` or `clean.erase`, but only wholly and from the start."""

from collections.abc import Iterator

from shardline.artifacts.descriptors import Bundle, Cleaned
from shardline.artifacts.run import Run, SourceRun
from shardline.errors import InputError
from shardline.spec import Spec
from shardline.wording import some

_GROUP_BY, _ERASE = "split.group_by", "clean.erase"
_WITHOUT = {_GROUP_BY: "its rows are placed by their text", _ERASE: "nothing is erased from it"}


def require_shared_columns(run: Run) -> None:
    for source in run.sources.values():
        for key, column in _shared_columns(source.spec).items():
            without = _bundles_without(source, column)
            if without and (_has(source, column) or _had(source, key, column)):
                raise InputError(
                    f"{some([file.uri for bundle in without for file in bundle.files])}: no column {column!r}, which "
                    f"{key} needs, since other files of the source {source.name} have it or had it. "
                    "List the column's other names in the source's aliases, or leave the files out with its exclude."
                )
            # A source that starts later may be the one that has it.
            if len(run.sources) == len(run.spec.parts) and not _has(run, column):
                raise InputError(f"{key} names {column!r}, but no source has that column. Correct it or take it out.")


def lacking(run: Run, name: str) -> list[str]:
    columns = _shared_columns(run.spec.parts[name]).values()
    return [column for column in columns if name in run.sources and not _has(run.sources[name], column)]


def notices_of_lacking(run: Run) -> Iterator[str]:
    for source in run.sources.values():
        for key, column in _shared_columns(source.spec).items():
            if not _has(source, column):
                yield (
                    f"{key}: the source {source.name} has no column {column!r}, so {_WITHOUT[key]}. "
                    "If it has those values under another name, give that in its aliases."
                )


def _shared_columns(spec: Spec) -> dict[str, str]:
    columns = {_GROUP_BY: spec.split.group_by, _ERASE: spec.clean.erase and spec.clean.erase.column}
    return {key: column for key, column in columns.items() if column and spec.source_name}


def _is_in(cleaned: Cleaned, column: str) -> bool:
    from shardline.cleaning.identifiers import columns_for

    return any(each.name in cleaned.columns for each in columns_for([column], required=False))


def _has(run: Run, column: str) -> bool:
    return any(_is_in(cleaned, column) for cleaned in run.cleaned)


def _bundles_without(run: SourceRun, column: str) -> list[Bundle]:
    """Of those that give rows."""
    return [
        bundle
        for bundle, cleaned in zip(run.plan.bundles, run.cleaned, strict=True)
        if not bundle.labels and any(unit.counts.kept for unit in cleaned.units) and not _is_in(cleaned, column)
    ]


def _had(run: SourceRun, key: str, column: str) -> bool:
    if not (newest := run.whole.newest) or not any(unit.source == run.name for unit in newest.units):
        return False
    named = newest.erasure and newest.erasure.column if key == _ERASE else newest.spec["split"]["group_by"]
    return named == column and column not in newest.mix[run.name].lacks
