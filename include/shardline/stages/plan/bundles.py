"""Which files a build covers, and in what bundles."""

from dataclasses import dataclass
from datetime import date

from shardline.artifacts import keys
from shardline.artifacts.cache import Artifacts
from shardline.artifacts.descriptors import Bundle
from shardline.artifacts.grouping import bundle_files
from shardline.catalog.manifest import Manifest
from shardline.errors import InputError, SpecError
from shardline.guards.lost_days import kept_bundles, require_no_lost_day
from shardline.guards.settings import cleaned_alike
from shardline.spec import Spec
from shardline.spec.base import SplitName
from shardline.spec.dates import is_dated
from shardline.spec.source import Source
from shardline.storage.listing import ListedFile, list_source

Place = tuple[list[ListedFile], SplitName | None]


def list_places(spec: Spec, may_be_empty: bool = False) -> list[Place]:
    """Each URI's files, without any label files among them."""
    return list_input(spec, may_be_empty)[0]


def list_input(spec: Spec, may_be_empty: bool) -> tuple[list[Place], list[Place]]:
    """The places of the source, and those of its label files."""
    labels = _list(spec, spec.source.of_labels, may_be_empty, "source.label_files", set())
    return _list(
        spec, spec.source, may_be_empty, "the source's URI", {f.uri for files, _ in labels for f in files}
    ), labels


def _list(spec: Spec, source: Source, may_be_empty: bool, key: str, others: set[str]) -> list[Place]:
    """A file that several URIs of a split name is read once."""
    places: list[Place] = []
    seen: dict[str, SplitName | None] = {}
    for uri, split in source.places:
        listed = list_source(uri, source.exclude).files
        listed = [file for file in listed if not file.uri.startswith(f"{spec.output.uri}/") and file.uri not in others]
        if not listed and not (may_be_empty and is_dated(uri)):
            raise InputError(f"There are no data files at {uri}. Check {key} and source.exclude.")
        for file in listed:
            if seen.get(file.uri, split) != split:
                raise SpecError(f"source.splits gives {file.uri} to both {seen[file.uri]} and {split}. Choose one.")
        places.append(([file for file in listed if file.uri not in seen], split))
        seen |= {file.uri: split for file in listed}
    return places


@dataclass(frozen=True)
class Bundling:
    spec: Spec
    data_date: date
    cleaning: str
    artifacts: Artifacts
    published: Manifest | None
    """The version whose days must not be lost."""

    def bundles(self, places: list[Place], label_places: list[Place]) -> list[Bundle]:
        source = self.spec.source
        if texts := self._of(source, places, labels=False):
            return texts + self._of(source.of_labels, label_places, labels=True)
        files = [file for listed, _ in places for file in listed]
        if joins_later(self.spec, files, self.data_date):
            return []
        raise nothing_to_read(self.spec, self.data_date, files)

    def _of(self, source: Source, places: list[Place], labels: bool) -> list[Bundle]:
        kept = self._kept(source, [file for files, _ in places for file in files], labels)
        stood_in_for = {file.uri for bundle in kept for file in bundle.files}

        def to_read(files: list[ListedFile]) -> list[ListedFile]:
            files = [file for file in files if source.covers(file.day, self.data_date)]
            if source.snapshots:
                last = max(filter(None, [*(file.day for file in files), *(each.day for each in kept)]), default=None)
                files = [file for file in files if file.day in (None, last)]
            return sorted((file for file in files if file.uri not in stood_in_for), key=lambda f: f.day or date.min)

        return kept + [
            Bundle(
                key=keys.bundle_key(self.cleaning, files, labels),
                day=files[0].day,
                split=split,
                files=files,
                labels=labels,
                source=self.spec.source_name,
            )
            for listed, split in places
            for files in bundle_files(to_read(listed))
        ]

    def _kept(self, source: Source, listed: list[ListedFile], labels: bool) -> list[Bundle]:
        if self.published is None:
            return []
        published = self.published.input_of(labels)
        if source.snapshots:
            since = max((file.day for file in published.sources if file.day), default=date.max)
            if any(file.day and since < file.day <= self.data_date for file in listed):
                return []
        if source.on_lost_day == "fail":
            require_no_lost_day(source, self.data_date, published, listed)
        if source.on_lost_day != "keep":
            return []
        alike = cleaned_alike(published, self.spec, self.cleaning)
        return kept_bundles(source, self.data_date, published, listed, alike, self.artifacts)


def joins_later(spec: Spec, files: list[ListedFile], day: date) -> bool:
    """Whether it is a source of a mix whose files are all of later days."""
    return bool(spec.source_name and files) and all(file.day and file.day > day for file in files)


def nothing_to_read(spec: Spec, data_date: date, files: list[ListedFile]) -> InputError:
    if not (days := sorted(file.day for file in files if file.day)):
        return InputError(f"There are no data files at {spec.source.places[0][0]}. Check the source's URI.")
    return InputError(
        f"{f'The source {spec.source_name}'.rstrip()} has no files for a build of {data_date}: its days run from "
        f"{days[0]} to {days[-1]}. "
        f"Give another date{', or a longer source.window_days' if data_date > days[0] else ''}."
    )
