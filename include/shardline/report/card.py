"""A version described for people, as README.md, and for tools, as Croissant metadata."""

import json

import yaml

from shardline.catalog.manifest import Manifest
from shardline.report.rendering import render

_TO_ROOT = "../../"
_INTEGER_COLUMNS = ("input_ids", "token_type_ids", "labels", "seq_lengths")
_CROISSANT = "http://mlcommons.org/croissant/"
_TERMS = [
    "column",
    "extract",
    "field",
    "fileObject",
    "fileSet",
    "includes",
    "recordSet",
    "repeated",
    "source",
    "citeAs",
    "md5",
]


def render_card(manifest: Manifest, uri: str) -> str:
    files = [{"split": str(split), "path": _paths(manifest, split)} for split in manifest.splits]
    front_matter = {
        "pretty_name": manifest.name,
        "license": manifest.spec["card"]["license"],
        "task_categories": ["text-classification" if manifest.class_weights else "text-generation"],
        "tags": ["shardline", "tokenized"],
        "configs": [{"config_name": "default", "data_files": files}],
    }
    return render("card.md", m=manifest, uri=uri, front_matter=yaml.safe_dump(front_matter, sort_keys=False))


def _paths(manifest: Manifest, split: str) -> list[str]:
    return [_TO_ROOT + shard.path for shard in manifest.shards_of(split)]


def render_croissant(manifest: Manifest, uri: str) -> str:
    media_type = (
        "application/x-parquet"
        if manifest.spec["output"]["format"] == "parquet"
        else "application/vnd.apache.arrow.stream"
    )
    card, one_label = manifest.spec["card"], manifest.class_weights and not manifest.multi_label

    def field(split: str, name: str) -> dict[str, object]:
        is_integer = name in _INTEGER_COLUMNS
        return {
            "@type": "cr:Field",
            "@id": f"{split}/{name}",
            "dataType": "sc:Integer" if is_integer else "sc:Text",
            "repeated": not (name == "labels" and one_label) if is_integer else bool(manifest.fill_rate),
            "source": {"fileSet": {"@id": f"{split}-shards"}, "extract": {"column": name}},
        }

    context = {"@language": "en", "@vocab": "https://schema.org/", "sc": "https://schema.org/", "cr": _CROISSANT}
    typed = {"conformsTo": "http://purl.org/dc/terms/conformsTo", "dataType": {"@id": "cr:dataType", "@type": "@vocab"}}
    metadata = {
        "@context": context | typed | {term: f"cr:{term}" for term in _TERMS},
        "@type": "sc:Dataset",
        "conformsTo": f"{_CROISSANT}1.0",
        "name": manifest.name,
        "description": card["description"]
        or f"{manifest.rows.kept:,} examples, tokenized by {manifest.tokenizer.name}.",
        "license": card["license"],
        "url": uri,
        "datePublished": manifest.planned_at.date().isoformat(),
        "identifier": manifest.id,
        "distribution": [
            {
                "@type": "cr:FileSet",
                "@id": f"{split}-shards",
                "encodingFormat": media_type,
                "includes": _paths(manifest, split),
            }
            for split in manifest.splits
        ],
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": split,
                "field": [field(split, each.name) for each in manifest.stored_columns],
            }
            for split in manifest.splits
        ],
    }
    return json.dumps(metadata, indent=1)
