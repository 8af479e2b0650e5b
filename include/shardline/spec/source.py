"""Where the raw files are, and how they were saved."""

import codecs
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from shardline.spec.base import SPLITS, Location, Name, OneOrMore, Section, SplitName

DATE_MARK = "{date}"


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding; try utf-8, utf-16 or cp1252") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _one_character(given: str) -> str:
    if given != "none" and (len(given) != 1 or not given.isascii() or given in "\r\n"):
        raise ValueError("give one ASCII character")
    return given


Character = Annotated[
    str,
    BeforeValidator(lambda given: {"tab": "\t", "\\t": "\t", "": "none"}.get(str(given), given)),
    AfterValidator(_one_character),
]


class Layout(Section):
    """The keys that decide how a file's bytes are read."""

    columns: list[Name] | None = None
    """Column names, for delimited files with no header."""
    delimiter: Character | None = None
    """By default whichever of comma, semicolon, tab and pipe separates the named columns in the header."""
    quote: Character | None = None
    """The quote character, or `none`. By default `"`, except in tab-separated files that show no quoting."""
    escape: Character | None = None
    """The character that escapes a quote inside quotes, such as Spark's backslash. By default quotes are doubled."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    """Any text encoding that Python knows."""
    text_record: Literal["line", "paragraph", "file"] | None = None
    """One record of plain text: a `line`, `paragraph` or `file`. By default a line, but a file for source code."""

    @model_validator(mode="after")
    def _distinct_characters(self) -> Self:
        if self.delimiter is not None and self.delimiter in ("none", self.quote or '"', self.escape):
            raise ValueError("delimiter must be one character, other than the quote and escape characters")
        return self


class Source(Layout):
    uri: Annotated[OneOrMore[Location], Field(min_length=1)] | None = None
    """A file, folder or glob, or a list of them. `{date}` marks daily folders, named YYYY-MM-DD."""
    splits: dict[SplitName, OneOrMore[Location]] | None = None
    """Ready-made splits, instead of `uri`."""
    exclude: OneOrMore[Name] = []
    """Globs of files or folders to leave out, at any depth, as in .gitignore."""
    window_days: PositiveInt | None = None
    """Cover only this many days, ending at the data date."""
    on_lost_day: Literal["fail", "keep", "drop"] = "fail"
    """When a published day has no files any more: refuse to build, keep its rows, or let them go."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.uri is None) == (self.splits is None):
            raise ValueError("give either uri or splits")
        if self.splits is not None and not self.splits.get("train"):
            raise ValueError("splits needs train")
        if self.window_days and not self.dated:
            raise ValueError("window_days needs {date} in the URI")
        if self.on_lost_day != "fail" and not self.dated:
            raise ValueError("on_lost_day needs {date} in the URI")
        return self

    def covers(self, day: date | None, data_date: date) -> bool:
        """Whether a build of `data_date` takes in the files of `day`."""
        return day is None or 0 <= (data_date - day).days < (self.window_days or date.max.toordinal())

    @property
    def places(self) -> list[tuple[str, SplitName | None]]:
        """Each URI, with the split that it is given for."""
        if self.splits is None:
            return [(uri, None) for uri in self.uri or []]
        return [(uri, split) for split in SPLITS for uri in self.splits.get(split, [])]

    @property
    def dated(self) -> bool:
        return any(DATE_MARK in uri for uri, _ in self.places)

    @property
    def layout(self) -> Layout:
        return Layout(**self.model_dump(include=set(Layout.model_fields)))
