"""What decides each artifact's content.

Settings are hashed without their defaults, so that a new option changes no key. Raise a stage's version with any change
to what it writes, or to a default.
"""

import unicodedata
from collections.abc import Mapping, Sequence

from shardline.artifacts.descriptors import Bundle, Plan, SourcePlan, Tokenized, Unit, UnitSelection
from shardline.catalog.claims import Ledger
from shardline.frozen import key_of
from shardline.spec import AnySpec, Spec
from shardline.storage.listing import ListedFile

CLEAN_VERSION = 6
SELECT_VERSION = 6
TOKENIZE_VERSION = 6
KERNEL_VERSION = 3

_UNICODE = unicodedata.unidata_version
"""Normal forms, the detection of languages and the folding of labels follow the interpreter's tables."""
_DECIDED_IN_SELECT = {"dedupe", "on_conflict"}


def cleaning_settings(spec: Spec) -> object:
    decontaminate, source, erase = spec.split.decontaminate, spec.source, spec.clean.erase
    feed = source.departures(include={"key", "order_by", "deleted_when", "snapshots"})
    feed |= {"labels apart": True} if source.label_files else {}
    feed |= {"erase": erase.column} if erase else {}
    feed |= {"source": spec.source_name} if spec.source_name else {}
    return feed | {
        "layout": spec.source.layout.departures(),
        "task": spec.task.cleaning_settings,
        "rules": spec.clean.departures(exclude=_DECIDED_IN_SELECT | {"hooks", "erase"}),
        "hooks": spec.clean.hooks.departures(exclude={"folder"}),
        "placing": spec.split.departures(include={"group_by", "date_column"}),
        "decontaminate": decontaminate and decontaminate.departures(exclude={"uri"}),
        "signatures": spec.finds_near_copies,
        "answers": spec.clean.dedupe == "near" and spec.task.has_answers,
        "kept": spec.output.keep,
    }


def cleaning_key(spec: Spec, hook_sources: Mapping[str, str], evaluation: Sequence[ListedFile]) -> str:
    """A hash of all that decides how records are cleaned. Manifests hold it, so no release may change it."""
    return key_of(cleaning_settings(spec), hook_sources, evaluation)


def bundle_key(cleaning: str, files: Sequence[ListedFile], labels: bool) -> str:
    return key_of(CLEAN_VERSION, _UNICODE, cleaning, files, labels)


def selection_key(spec: AnySpec, bundles: Sequence[Bundle], ledger: Ledger | None) -> str:
    settings = (
        spec.clean.departures(include=_DECIDED_IN_SELECT),
        spec.split.departures(),
        [part.ratios for part in spec.parts.values()],
    )
    return key_of(SELECT_VERSION, settings, [(bundle.key, bundle.split) for bundle in bundles], ledger)


def _encoding(plan: SourcePlan) -> object:
    spec = plan.spec
    tokenizer = plan.tokenizer.hash, plan.max_length, spec.tokenizer.parse_special_tokens
    layout = spec.task.encoding_settings, spec.tokenizer.pack, spec.split.seed, spec.output.format, spec.output.keep
    return (
        TOKENIZE_VERSION,
        KERNEL_VERSION,
        tokenizer,
        layout,
        [each.name for each in plan.stored_schema.stored_columns],
    )


def shards_key(plan: SourcePlan, unit: Unit, selection: UnitSelection, label_ids: Mapping[str, int]) -> str:
    rows = unit.rows, selection.members, selection.given_labels, selection.identities
    return key_of(_encoding(plan), rows, sorted(label_ids.items()))


def encoding_key(plan: SourcePlan) -> str:
    """All that decides what a shard holds of a row, besides its identity."""
    return key_of(_encoding(plan), plan.spec.task.departures(), plan.spec.source_name)


def carrying_key(before: Tokenized, origins: Sequence[str]) -> str:
    return key_of(before.encoding, [shard.sha256 for shard in before.shards], before.identities, origins)


def rejects_key(unit: Unit, fates: str, winners: str) -> str:
    return key_of(TOKENIZE_VERSION, unit.rows, fates, winners)


def distrust_key(plan: Plan) -> str:
    """The marker that is written once a kernel has disagreed with the reference on this dataset."""
    return f"cache/distrust/{key_of(KERNEL_VERSION, plan.tokenizer.hash)}.json"


def content_settings(spec: AnySpec) -> object:
    """The spec without the keys that say only how, when and where a build runs."""
    how = {
        "schedule": True,
        "airflow": True,
        "gates": True,
        "split": {"resplit_after"},
        "tokenizer": {"num_proc", "device"},
        "output": {"uri"},
    }
    return spec.departures(exclude=how)
