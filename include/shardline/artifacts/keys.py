"""What decides each artifact's content. Raise a stage's version with any change to what it writes."""

import unicodedata
from collections.abc import Mapping, Sequence

from shardline.artifacts.descriptors import Bundle, Plan, Unit
from shardline.catalog.claims import Ledger
from shardline.frozen import key_of
from shardline.spec import Spec
from shardline.storage.listing import ListedFile

CLEAN_VERSION = SELECT_VERSION = TOKENIZE_VERSION = 3
KERNEL_VERSION = 2

_UNICODE = unicodedata.unidata_version
"""Normal forms, the detection of languages and the folding of labels follow the interpreter's tables."""
_FORM = 1
"""Of the keys that manifests hold."""
_DECIDED_IN_SELECT = {"dedupe", "on_conflict"}
_DECIDED_IN_CLEAN = {"group_by", "date_column", "decontaminate"}


def cleaning_key(spec: Spec, hook_sources: Mapping[str, str], evaluation: Sequence[ListedFile]) -> str:
    """The settings alone. Manifests hold it, and the gates judge old input again if it changes."""
    rules = spec.clean.model_dump(exclude=_DECIDED_IN_SELECT), hook_sources
    fingerprints = spec.split.model_dump(include=_DECIDED_IN_CLEAN), spec.finds_near_copies, evaluation
    with_answers = spec.clean.dedupe == "near" and spec.task.kind in ("instruction", "chat")
    return key_of(_FORM, spec.source.layout, spec.task, rules, fingerprints, with_answers, spec.output.keep)


def bundle_key(cleaning: str, files: Sequence[ListedFile]) -> str:
    return key_of(CLEAN_VERSION, _UNICODE, cleaning, files)


def selection_key(spec: Spec, bundles: Sequence[Bundle], ledger: Ledger | None) -> str:
    inputs = [(bundle.key, bundle.split) for bundle in bundles]
    return key_of(SELECT_VERSION, spec.clean.model_dump(include=_DECIDED_IN_SELECT), spec.split, inputs, ledger)


def job_key(plan: Plan, unit: Unit, fates: str, label_ids: Mapping[str, int]) -> str:
    spec = plan.spec
    tokenizer = plan.tokenizer.hash, plan.max_length, spec.tokenizer.parse_special_tokens
    layout = spec.task, spec.tokenizer.pack, spec.split.seed, spec.output.format, spec.output.keep
    return key_of(TOKENIZE_VERSION, KERNEL_VERSION, tokenizer, layout, unit.rows, fates, sorted(label_ids.items()))


def distrust_key(plan: Plan) -> str:
    """Present once a kernel has disagreed with the reference on this dataset."""
    return f"cache/distrust/{key_of(KERNEL_VERSION, plan.tokenizer.hash)}.json"


def content_settings(spec: Spec) -> object:
    """The spec without the keys that say only how, when and where a build runs."""
    how = {
        "schedule": True,
        "airflow": True,
        "gates": True,
        "split": {"resplit_after"},
        "tokenizer": {"num_proc", "device"},
        "output": {"uri"},
    }
    return spec.model_dump(mode="json", exclude=how, exclude_defaults=True)  # type: ignore[arg-type]
