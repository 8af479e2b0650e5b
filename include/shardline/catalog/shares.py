"""How much of each source of a mix an epoch of train has. The epoch is as large as train is stored."""

from collections.abc import Mapping
from numbers import Real

from shardline.catalog.manifest import Manifest, Shard
from shardline.errors import DatasetError
from shardline.frozen import Frozen
from shardline.spec.shard_schema import ShardSchema


class Portion(Frozen):
    size: int
    """Its stored tokens, or its rows if each has a label."""
    share: float
    repeats: float
    """How often a row comes in an epoch, on average."""

    @property
    def effect(self) -> str:
        if not self.size:
            return "has no training row"
        if round(self.repeats, 2) == 1:
            return "comes once"
        return f"comes {self.repeats:.2f} times" if self.repeats > 1 else f"{1 - self.repeats:.0%} is left out"


def counts_rows(schema: ShardSchema) -> bool:
    return schema.label_scope == "row"


def size_of(shard: Shard, schema: ShardSchema) -> int:
    return shard.rows if counts_rows(schema) else shard.tokens


def portions_of(manifest: Manifest, mix: Mapping[str, float] | None = None) -> dict[str, Portion]:
    """By the spec's shares, or else by those of `mix`, which leaves out the sources that it does not name."""
    sizes = dict.fromkeys(manifest.mix, 0)
    for shard in manifest.shards_of("train") if sizes else ():
        sizes[shard.source] += size_of(shard, manifest)
    if mix is None:
        return portions(sizes, {name: source.share for name, source in manifest.mix.items()})
    if not isinstance(mix, Mapping):
        raise DatasetError(f"mix must give sources their shares by name, such as {dict.fromkeys(sizes, 1)}.")
    for name, share in mix.items():
        require_source(manifest, name)
        if not isinstance(share, Real) or not 0 <= float(share) < float("inf"):
            raise DatasetError(f"mix cannot give {name!r} a share of {share!r}. Give a number, of 0 or more.")
        if share and not sizes[name]:
            raise DatasetError(f"mix cannot give {name!r} a share of {share}: it has {sizes[name]:,} to train on.")
    if not any(mix.values()):
        raise DatasetError("mix gives no source a share.")
    return portions(sizes, {name: mix.get(name, 0) for name in sizes})


def portions(sizes: Mapping[str, int], shares: Mapping[str, float | None]) -> dict[str, Portion]:
    """Sources without a share divide the rest by their sizes. The share of one without rows goes to the others."""
    rest = 1 - sum(filter(None, shares.values()))
    unshared = sum(size for name, size in sizes.items() if shares[name] is None)
    wanted = {
        name: size and (rest * size / unshared if (share := shares[name]) is None else share)
        for name, size in sizes.items()
    }
    total, whole = sum(sizes[name] for name in sizes if wanted[name]), sum(wanted.values()) or 1
    return {
        name: Portion(
            size=size, share=wanted[name] / whole, repeats=round(wanted[name] / whole * total / (size or 1), 9)
        )
        for name, size in sizes.items()
    }


def require_source(manifest: Manifest, name: str) -> None:
    if name not in manifest.mix:
        has = f"It has {', '.join(manifest.mix)}" if manifest.mix else "Its spec has no `sources`"
        raise DatasetError(f"Version {manifest.id} has no source {name!r}. {has}.")
