"""Whether a published version was built with the same settings, whatever keys its release had."""

from collections.abc import Callable

from pydantic import ValidationError

from shardline.artifacts import keys
from shardline.catalog.manifest import Manifest
from shardline.spec import Spec


def built_with_same(settings: Callable[[Spec], object], published: Manifest, spec: Spec) -> bool:
    try:
        return settings(Spec.model_validate(published.spec | {"name": spec.name})) == settings(spec)
    except ValidationError:
        return False


def cleaned_alike(published: Manifest, spec: Spec, cleaning: str) -> bool:
    """Whether records are cleaned as they were for a version. If it has no key for that, its spec tells."""
    if published.cleaning is None:
        return built_with_same(keys.cleaning_settings, published, spec)
    return published.cleaning == cleaning
