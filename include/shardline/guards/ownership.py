"""An output.uri belongs to one spec."""

from contextlib import suppress

from pydantic import ValidationError

from shardline.artifacts import keys
from shardline.catalog.manifest import Manifest
from shardline.errors import SpecError
from shardline.spec import Spec


def require_same_dataset(spec: Spec, published: Manifest | None) -> None:
    """Another name is a rename only if nothing else about the dataset changes with it."""
    if published is None or published.name == spec.name:
        return
    with suppress(ValidationError):
        if keys.content_settings(Spec.model_validate(published.spec | {"name": spec.name})) == keys.content_settings(
            spec
        ):
            return
    raise SpecError(
        f"{spec.output.uri} holds the dataset {published.name!r}, built with other settings. Give {spec.name!r} an "
        "output.uri of its own. To rename a dataset, change only its name, build, and then change the rest."
    )
