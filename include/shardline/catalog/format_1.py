"""Turns a manifest of format 1 into today's model. Nothing else knows of that format."""

from typing import Any

from shardline.catalog.manifest import Manifest, TokenizerFacts
from shardline.spec.shard_schema import NEXT_TOKENS, SEQ_LENGTHS, TOKEN_TYPE_IDS, ShardColumn, input_ids


def from_format_1(stored: dict[str, Any]) -> Manifest:
    task, weights = stored["spec"]["task"], stored["class_weights"]
    settings = {name: value for name, value in stored["split_settings"].items() if name != "the stratified rows"}
    return Manifest.model_validate(
        stored
        | {
            "columns": _columns(stored),
            "hub_task": "text-classification" if weights else "text-generation",
            "examples_continue": task["kind"] == "text",
            "labels": weights["labels"] if weights else [],
            "cleaning": None,
            "split_settings": settings,
            "units": [unit | {"bundle_key": unit["key"]} for unit in stored["units"]],
        }
    )


def _columns(stored: dict[str, Any]) -> list[ShardColumn]:
    """The columns in full, of which format 1 has only the names."""
    task, names = stored["spec"]["task"], stored["columns"]
    classes = ShardColumn(
        name="labels", role="classes", type="int64", per="label" if task.get("multi_label") else "row"
    )
    ids = input_ids(TokenizerFacts.model_validate(stored["tokenizer"]).pad_id)
    labels = classes if task["kind"] == "classification" else NEXT_TOKENS
    known = {column.name: column for column in (ids, TOKEN_TYPE_IDS, labels, SEQ_LENGTHS)}
    kept = {"role": "kept", "type": "string", "per": "sequence" if SEQ_LENGTHS.name in names else "row"}
    columns = [known.get(name) or ShardColumn.model_validate(kept | {"name": name}) for name in names]
    if task["kind"] == "text":
        columns.insert(1, NEXT_TOKENS.model_copy(update={"stored": False}))
    return columns
