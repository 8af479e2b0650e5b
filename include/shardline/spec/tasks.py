"""What the rows are for: one section per task kind."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shardline.spec.base import Name, OneOrMore, Section


class Classification(Section):
    kind: Literal["classification"] = "classification"
    text: Annotated[OneOrMore[Name], Field(min_length=1, max_length=2)] = ["text"]
    """The text column, or the two columns of a pair. Nested JSON fields go by dotted path."""
    label: Name = "label"
    """The label column."""
    labels: Annotated[list[Name], Field(min_length=1)] | None = None
    """The classes, in id order. Rows with any other label are set aside."""
    rename: dict[str, Name] = {}
    """Labels as the files have them, and the class that each stands for."""
    unlabelled: OneOrMore[str] = []
    """Labels that mean "no label", such as `-1`."""
    multi_label: bool = False
    """A row has any number of labels, as a JSON list or a separated cell."""
    label_separator: Name = ","
    """What separates the labels in one cell."""

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        if self.labels and len({label.strip() for label in self.labels}) < len(self.labels):
            raise ValueError("labels lists a class twice")
        if len({*self.text, self.label}) <= len(self.text):
            raise ValueError("text and label must name different columns")
        return self

    @property
    def prompt_columns(self) -> list[str]:
        return self.text


Task = Classification
