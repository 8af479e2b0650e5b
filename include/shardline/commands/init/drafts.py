"""The draft of one source and its task."""

from collections.abc import Callable
from typing import Any, NamedTuple

from shardline.commands.init.places import guess_places
from shardline.commands.init.snapshots import snapshot_lines
from shardline.commands.init.source_trees import code_among, unreadable_beside_code
from shardline.commands.proposing.feed import Feed
from shardline.commands.proposing.record_keys import propose_key
from shardline.commands.proposing.sampling import FileSample, sample_file
from shardline.commands.proposing.yaml_text import as_yaml
from shardline.errors import InputError
from shardline.formats.partitions import partitions_of
from shardline.kinds.guessing import Sample, guess_task, sampled_texts
from shardline.spec.layout import Layout
from shardline.storage.listing import ListedFile, list_source
from shardline.storage.sidecars import NotData

_SENTENCE_WORDS = 5
_MOST_CELLS = 2000
_AS_TYPED = Layout(escape="none")  # so that a file with escapes is sampled, not refused


class Draft(NamedTuple):
    source: list[str]
    task: dict[str, Any]
    columns: str
    """What the files have, for a comment."""
    texts: list[str]

    @property
    def task_lines(self) -> list[str]:
        return [
            f"task:  # {self.columns}",
            *(f"  {key}: {as_yaml(value)}  # guess" for key, value in self.task.items()),
        ]


def draft_source(uri: str, spelt: Callable[[str], str]) -> Draft:
    source, sample, folders = _source(uri, spelt)
    in_folders = f", and their folders {as_yaml(list(folders))}" if folders else ""
    try:
        task = guess_task(sample, folders)
    except InputError as error:
        raise InputError(f"{uri}: {error}") from None
    return Draft(source, task, f"the files have {as_yaml(list(sample))}{in_folders}", sampled_texts(task, sample))


def _source(uri: str, spelt: Callable[[str], str]) -> tuple[list[str], Sample, Sample]:
    """The lines of `source`, some cells of each column, and the values of the partition columns."""
    files, exclude = _data_files(uri, [])
    if (code := code_among(files)) and (unreadable := unreadable_beside_code(files)):
        files, exclude = _data_files(uri, exclude + unreadable)
    lines, files = guess_places(uri, files, exclude, spelt)
    lines += [f"exclude: {as_yaml(exclude)}  # guess: these cannot be read as data"] if exclude else []
    largest = sample_file(max(code or files, key=lambda file: file.entry.size), _AS_TYPED)
    sample, folders = _cells(largest), _partition_columns(uri, files)
    if code:
        return [*lines, "text_record: file  # guess: each file is one document"], sample, {}
    feed = Feed(files, _AS_TYPED)
    proposal = propose_key(feed)
    if (proposal and proposal.is_plain) or feed.changes.envelope:
        sample = {name: cells for name, cells in sample.items() if feed.changes.is_of_the_row(name)} or sample
    if proposal:
        lines += proposal.lines()
        key = proposal.settings["key"]  # which would pass for a label if it repeats often
        sample = {name: sorted(set(cells)) if name == key else cells for name, cells in sample.items()}
    return lines + snapshot_lines(feed), sample, folders


def _data_files(uri: str, exclude: list[str]) -> tuple[list[ListedFile], list[str]]:
    """The files, and the globs that had to be left out."""
    try:
        files = [file for file in list_source(uri, exclude).files if file.entry.size]
    except NotData as refusal:
        if refusal.glob in exclude:
            raise
        return _data_files(uri, [*exclude, refusal.glob])
    if not files:
        raise InputError(f"There are no data files at {uri}. Check the path.")
    return files, exclude


def _cells(sample: FileSample) -> Sample:
    records = sample.records[:: 1 + len(sample.records) // _MOST_CELLS]
    columns = {name: cells for name in sample.names if (cells := [each[name] for each in records if name in each])}
    has_header = not any(
        cells.count(name) > 1 or len(name.split()) > _SENTENCE_WORDS for name, cells in columns.items()
    )
    if columns and has_header and sample.unparsed <= len(sample.records):
        return columns
    raise InputError(
        f"{sample.file.uri} seems to have no header, or few records that fit one. "
        "Give it a header, or write the spec by hand with source.columns."
    )


def _partition_columns(uri: str, files: list[ListedFile]) -> Sample:
    """Those below `uri` that every file has, unless they only spell its day."""
    partitions = [partitions_of(file.uri.removeprefix(uri)) for file in files]
    days, columns = {file.day for file in files}, {}
    for key in (key for key in partitions[0] if all(key in each for each in partitions)):
        values = sorted({value for each in partitions if (value := each[key])})
        pairs = {(file.day, each[key]) for file, each in zip(files, partitions, strict=True)}
        if None in days or len(pairs) > len(days) or not all(value[0].isdigit() for value in values):
            columns[key] = values
    return columns
