"""The task that gives a text, or a pair, a number."""

from typing import Literal, override

from shardline.spec.base import OneOrMore
from shardline.spec.shard_schema import TOKEN_TYPE_IDS, ShardColumn, ShardSchema, input_ids
from shardline.spec.tasks.labelled import LabelledTexts


class Regression(LabelledTexts):
    keys_of_cleaning = {"decimal_mark", "unlabelled"}

    kind: Literal["regression"]
    decimal_mark: Literal[".", ","] | None = None
    """Says what `1,234` and `1.234` mean in text. Labels that leave doubt are refused without it."""
    unlabelled: OneOrMore[str] = []
    """Labels that mean "no label", such as `-1`."""

    @override
    def shard_schema(self, pad_id: int, token_types: bool) -> ShardSchema:
        labels = ShardColumn(name="labels", role="values", type="float32")
        types = [TOKEN_TYPE_IDS] if self.pair and token_types else []
        return ShardSchema(columns=[input_ids(pad_id), *types, labels], hub_task="text-classification")
