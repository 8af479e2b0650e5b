"""Whether a day's files have arrived."""

import re
from collections.abc import Sequence
from datetime import date
from fnmatch import fnmatch
from posixpath import dirname

from shardline.errors import SpecError
from shardline.spec import AnySpec, Spec
from shardline.spec.dates import day_folder, is_dated, written_for
from shardline.stages.plan.bundles import joins_later
from shardline.storage.listing import ListedFile, list_source


def awaited(spec: AnySpec, day: date) -> list[str]:
    """The places where a day's files, or their marker, have not arrived."""
    missing = {name: places for name, part in spec.parts.items() if (places := _awaited_of(part, day))}
    later = {name for name in missing if name and _starts_later(spec.parts[name], day)}
    if later == spec.parts.keys():  # there is nothing to build without them
        later.clear()
    return [place for name, places in missing.items() if name not in later for place in places]


def _starts_later(spec: Spec, day: date) -> bool:
    files = [file for uri, _ in spec.source.places for file in list_source(uri, spec.source.exclude).files]
    return joins_later(spec, files, day)


def _awaited_of(spec: Spec, day: date) -> list[str]:
    places = []
    for uri in (uri for uri, _ in spec.source.places if is_dated(uri)):
        files = list_source(uri, spec.source.exclude, day).files
        if not spec.airflow.wait_for_success:
            places += [] if files else [f"files at {written_for(uri, day)}"]
        elif not (marked := _marked_folders(uri, spec.source.exclude, day, files)):
            places.append(f"a _SUCCESS marker for {written_for(uri, day)}")
        else:
            places += [f"a _SUCCESS marker for {folder}" for folder in _unfinished(files, marked)]
    return places


def _marked_folders(uri: str, exclude: Sequence[str], day: date, files: Sequence[ListedFile]) -> set[str]:
    folder = day_folder(uri)
    if any(file.uri.count("/") == folder.count("/") for file in files) and "**" not in folder:
        raise SpecError(
            f"airflow.wait_for_success: the days of {uri} have no folders of their own to hold a _SUCCESS marker. "
            "Take that key out, and a run waits for the day's files."
        )
    # A spec may well exclude `_*`, so only its other globs apply.
    globs = [glob for glob in exclude if not fnmatch("_SUCCESS", glob.removeprefix("**/"))]
    return {dirname(marker.uri) for marker in list_source(folder, globs, day).markers}


def _unfinished(files: Sequence[ListedFile], marked: set[str]) -> list[str]:
    """Where each hour gets a marker of its own, the hours that have files but no marker yet."""

    def unnumbered(folder: str) -> str:
        return re.sub("[0-9]+", "0", folder)

    shapes, finished = set(map(unnumbered, marked)), tuple(f"{folder}/" for folder in marked)
    folders = dict.fromkeys(dirname(file.uri) for file in files if not file.uri.startswith(finished))
    return [folder for folder in folders if unnumbered(folder) in shapes]
