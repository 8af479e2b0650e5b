"""What can still be told of a spec that is not valid, so that its DAG and its Asset stay who they are."""

import re
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import TypeAdapter, ValidationError

from shardline.spec.airflow import Airflow
from shardline.spec.base import Location
from shardline.spec.loading import read_yaml
from shardline.spec.model import NAME, Spec


class Remains(NamedTuple):
    name: str | None
    schedule: str | None
    uri: str | None
    airflow: Airflow


def salvage(path: Path) -> Remains:
    found = _sections(path)
    name, output, airflow = found.get("name"), found.get("output"), found.get("airflow")
    settings, uri = {}, None
    for key, value in airflow.items() if isinstance(airflow, dict) else ():
        with suppress(ValidationError):
            settings[key] = getattr(Airflow.model_validate({key: value}), key)
    with suppress(ValidationError):
        given = output.get("uri") if isinstance(output, dict) else None
        uri = TypeAdapter(Location).validate_python(given, context={"folder": path.absolute().parent})
    schedule = found.get("schedule", Spec.model_fields["schedule"].default)
    return Remains(
        name if isinstance(name, str) and re.fullmatch(NAME, name) else None,
        schedule and str(schedule),
        uri,
        Airflow(**settings),
    )


def _sections(path: Path) -> dict[str, Any]:
    """By their proper keys. Each is read alone if the whole cannot be."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return {}
    given = _mapping(text)
    for part in () if given else re.split(r"\n(?=[^\s#])", text):
        first_line = re.search(r"""^\s*(\w+)\s*[:=;]?\s*["']?([^"'#\n]*?)["']?\s*(#.*)?$""", part, re.MULTILINE)
        given = (_mapping(part) or ({first_line[1]: first_line[2]} if first_line else {})) | given
    absent = [name for name in Spec.model_fields if name not in given]
    misspelt = {key: value for key, value in given.items() if key not in Spec.model_fields}
    return {
        name: value for key, value in misspelt.items() for name in get_close_matches(key.lower(), absent, 1)
    } | given


def _mapping(text: str) -> dict[str, Any]:
    with suppress(yaml.YAMLError):
        if isinstance(document := read_yaml(text), dict):
            return document
    return {}
