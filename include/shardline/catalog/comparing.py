"""What changed from one version to another."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardline.catalog.manifest import Manifest
from shardline.frozen import Frozen


class Difference(Frozen):
    before: str
    after: str
    counts: dict[str, tuple[int, int]]
    weights: dict[str, tuple[float | None, float | None]]
    settings: dict[str, tuple[Any, Any]]
    files_added: list[str]
    files_removed: list[str]
    files_changed: list[str]
    shards_shared: int
    shards_new: int


def compare(before: Manifest, after: Manifest) -> Difference:
    old_files, new_files = ({file.uri: file.pin for file in each.sources} for each in (before, after))
    old_shards = {shard.path for shard in before.shards}
    shared = sum(shard.path in old_shards for shard in after.shards)
    return Difference(
        before=before.id,
        after=after.id,
        counts=_changed(_counts(before), _counts(after), 0),
        weights=_changed(_weights(before), _weights(after), None),
        settings=_changed(_settings(before, after), _settings(after, before), None),
        files_added=[uri for uri in new_files if uri not in old_files],
        files_removed=[uri for uri in old_files if uri not in new_files],
        files_changed=[uri for uri, pin in new_files.items() if old_files.get(uri, pin) != pin],
        shards_shared=shared,
        shards_new=len(after.shards) - shared,
    )


def _changed(old: Mapping[str, Any], new: Mapping[str, Any], absent: Any) -> dict[str, tuple[Any, Any]]:
    pairs = {name: (old.get(name, absent), new.get(name, absent)) for name in (*new, *old)}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _counts(manifest: Manifest) -> dict[str, int]:
    return {
        "records read": manifest.rows.read,
        **{f"set aside: {reason}": count for reason, count in manifest.rows.set_aside.items()},
        "rows kept": manifest.rows.kept,
        **{str(split): count for split, count in manifest.splits.items()},
        "tokens": manifest.tokens,
    }


def _weights(manifest: Manifest) -> dict[str, float]:
    weights = manifest.class_weights
    return dict(zip(weights.labels, weights.pos_weight or weights.weights, strict=True)) if weights else {}


def _settings(manifest: Manifest, other: Manifest) -> dict[str, Any]:
    """A source that the other version lacks is one setting, whose value says where it is."""

    def flattened(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in section.items():
            yield from flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]

    spec = dict(manifest.spec)
    if manifest.mix:
        spec["sources"] = {
            name: source if name in other.mix else source["uri"] or list(source["splits"].values())
            for name, source in spec["sources"].items()
        }
    return dict(flattened(spec, "")) | {"tokenizer hash": manifest.tokenizer.hash}
