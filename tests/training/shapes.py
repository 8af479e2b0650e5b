"""Versions written by hand, in shapes that follow only from their declared columns."""

import random
from collections import Counter
from typing import NamedTuple

import pyarrow as pa

import shardline
from shardline.catalog.manifest import ClassWeights, RowCounts
from shardline.catalog.tables import publish_table
from shardline.catalog.version import Version, manifest_key, open_version
from shardline.frozen import key_of
from shardline.spec.shard_schema import IGNORED, ShardColumn, input_ids
from shardline.storage.parquet import encode_parquet

PAD, MAX_LENGTH, TAGS = 7, 12, ["bad", "good"]
SHARDS = [("train", 14), ("train", 10), ("test", 5)]


def side(name):
    return ShardColumn(
        name=f"{name}_ids", role="tokens", type="int32", per="token", padding=PAD, attention_mask=f"{name}_mask"
    )


class Shape(NamedTuple):
    hub_task: str
    columns: list[ShardColumn]
    loaded: dict[str, str]
    """What `load` is to give: each column's name and Arrow type, in order."""


IDS, MASK = "list<item: int32>", "list<item: int8>"
INPUT = {"input_ids": IDS, "attention_mask": MASK}
SIDES = {"chosen_ids": IDS, "chosen_mask": MASK, "rejected_ids": IDS, "rejected_mask": MASK}
BY_TOKEN = {"type": "int32", "per": "token", "padding": IGNORED}
SHAPES = {
    "pairs": Shape("reinforcement-learning", [side("chosen"), side("rejected")], SIDES),
    "triples": Shape(
        "reinforcement-learning",
        [side("prompt"), side("chosen"), side("rejected")],
        {"prompt_ids": IDS, "prompt_mask": MASK} | SIDES,
    ),
    "seq2seq": Shape(
        "translation",
        [input_ids(PAD), ShardColumn(name="labels", role="targets", **BY_TOKEN)],
        INPUT | {"labels": IDS},
    ),
    "tags": Shape(
        "token-classification",
        [input_ids(PAD), ShardColumn(name="labels", role="classes", follows="input_ids", **BY_TOKEN)],
        INPUT | {"labels": IDS},
    ),
    "scores": Shape(
        "text-ranking",
        [input_ids(PAD), ShardColumn(name="labels", role="values", type="float32")],
        INPUT | {"labels": "float"},
    ),
    "verdicts": Shape(
        "reinforcement-learning",
        [side("completion"), ShardColumn(name="label", role="values", type="bool")],
        {"completion_ids": IDS, "completion_mask": MASK, "label": "bool"},
    ),
}
KEY = ShardColumn(name="key", role="kept", type="string")


class Case(NamedTuple):
    name: str
    version: Version
    rows: dict[str, list[dict]]

    def loader(self, **options):
        return shardline.Loader(
            self.version.store.root, self.version.id, keep=["key"], **{"drop_last": False} | options
        )

    def load(self, **options):
        return shardline.load(self.version.store.root, self.version.id, **options)

    def with_keys(self, keys):
        by_key = {row["key"]: row for rows in self.rows.values() for row in rows}
        return [by_key[key] for key in keys]

    def changed(self, **facts):
        return Version(self.version.store, self.version.manifest.model_copy(update=facts))


def make_row(columns, key):
    rng, row = random.Random(key), {}
    for column in columns:
        if column.role == "classes":
            row[column.name] = [rng.choice([IGNORED, 0, 1, 1]) for _ in row[column.follows]]
        elif column.per == "token":
            # A prompt may be empty, and the id that pads may also be a token.
            length = rng.choice([0, 0, 3]) if column.name == "prompt_ids" else rng.randint(1, MAX_LENGTH)
            row[column.name] = [rng.choice([PAD, rng.randint(2000, 2999)]) for _ in range(length)]
        else:
            row[column.name] = rng.random() < 0.5 if column.type == "bool" else rng.randint(-40, 40) / 4
    return row | {"key": key}


def write_version(base, name):
    """A version beside `base`, of which it keeps the spec and the tokenizer."""
    shape = SHAPES[name]
    columns, rows, shards = [*shape.columns, KEY], {}, []
    types = {each.name: pa.type_for_alias(each.type) for each in columns}
    schema = pa.schema({c.name: types[c.name] if c.per == "row" else pa.list_(types[c.name]) for c in columns})
    for number, (split, count) in enumerate(SHARDS):
        own = [make_row(shape.columns, f"{number}-{row}") for row in range(count)]
        rows[split] = rows.get(split, []) + own
        stored = publish_table(
            base.store, "shards", encode_parquet(pa.Table.from_pylist(own, schema)), "parquet", count
        )
        tokens = sum(len(row[c.name]) for row in own for c in columns if c.per == "token" and not c.follows)
        facts = dict(stored) | {"split": split, "examples": count, "tokens": tokens, "origins": None}
        shards.append(base.manifest.shards[0].model_copy(update=facts))

    weights, total = None, sum(count for _, count in SHARDS)
    if any(column.role == "classes" for column in columns):
        tags = {
            s: Counter(t for row in rows.get(s, []) for t in row["labels"]) for s in ("train", "validation", "test")
        }
        counts = {split: [each[0], each[1]] for split, each in tags.items()}
        weights = ClassWeights(scheme="balanced", labels=TAGS, counts=counts, weights=[1.5, 0.75])
    manifest = base.manifest.model_copy(
        update={
            "id": f"2026-01-01-{key_of(columns)[:12]}",
            "columns": columns,
            "hub_task": shape.hub_task,
            "max_length": MAX_LENGTH,
            "labels": TAGS if weights else [],
            "class_weights": weights,
            "rows": RowCounts(read=total, kept=total, set_aside={}),
            "shards": shards,
            "rejects": [],
        }
    )
    base.store.write(manifest_key(manifest.id), manifest.to_bytes())
    return Case(name, open_version(base.store.root, manifest.id), rows)
