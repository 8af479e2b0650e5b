"""Answers to a prompt that are preferred to others, or marked as wanted or not."""

from typing import Annotated, ClassVar, Literal, Self, override

from pydantic import Field, model_validator

from shardline.spec.base import Name
from shardline.spec.shard_schema import ShardColumn, ShardSchema, input_ids
from shardline.spec.tasks.base import TaskSection
from shardline.spec.tasks.generative import TemplateText

PROMPT_LENGTH = ShardColumn(name="prompt_length", role="positions", type="int32")
VERDICT = ShardColumn(name="label", role="values", type="bool")


class Preference(TaskSection):
    has_answers = True
    train_on: ClassVar[str] = "last_answer"
    """The earlier answers of a chat are part of its prompt."""

    kind: Literal["preference"]
    prompt: Name = "prompt"
    """The column of the prompt. A file need not have one of the default name, if its answers begin with the prompt."""
    chosen: Name = "chosen"
    """The column of the better answer."""
    rejected: Name = "rejected"
    """The column of the worse answer."""
    completion: Name | None = None
    """The column of the only answer, by default `completion`. This key or `label` says that rows are unpaired."""
    label: Name | None = None
    """The column that says whether an unpaired answer is wanted, by default `label`."""
    chat_template: Annotated[Literal["default"] | TemplateText | None, Field(union_mode="left_to_right")] = None
    """A Jinja chat template, the path of one, or `default` for the tokenizer's. With it, plain texts become turns."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.label_column and (self.chosen, self.rejected) != ("chosen", "rejected"):
            raise ValueError("give either chosen and rejected, for pairs, or completion and label")
        names = [self.prompt, *self.answers.values(), *filter(None, [self.label_column])]
        if len(set(names)) < len(names):
            raise ValueError("the prompt, the answers and the label must be different columns")
        return self

    @property
    def own_template(self) -> str | None:
        return None if self.chat_template == "default" else self.chat_template

    @property
    def answers(self) -> dict[str, str]:
        """TRL's name for each answer of a row, and its source column."""
        if self.label_column:
            return {"completion": self.completion or "completion"}
        return {"chosen": self.chosen, "rejected": self.rejected}

    @property
    @override
    def label_column(self) -> str | None:
        return self.label or ("label" if self.completion else None)

    @property
    @override
    def prompt_columns(self) -> list[str]:
        return [self.prompt, next(iter(self.answers.values()))]

    @property
    @override
    def any_prompt_column(self) -> bool:
        return True

    @override
    def shard_schema(self, pad_id: int, token_types: bool) -> ShardSchema:
        ids = input_ids(pad_id)
        sides = [
            ids.model_copy(update={"name": f"{name}_ids", "attention_mask": f"{name}_mask"}) for name in self.answers
        ]
        texts = ["prompt", *self.answers, "tools", *(["chat_template_kwargs"] if self.own_template else [])]
        columns = [
            *([ids, VERDICT] if self.label_column else sides),
            PROMPT_LENGTH,
            *(ShardColumn(name=name, role="untokenized", type="string") for name in texts),
        ]
        return ShardSchema(columns=columns, hub_task="text-generation")
