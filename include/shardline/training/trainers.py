"""Sets up the `Trainer` of `transformers`, or TRL's `SFTTrainer`, from a version."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, override

from transformers import AutoTokenizer, PreTrainedConfig, TrainerCallback

from shardline.catalog.version import Version
from shardline.errors import DatasetError
from shardline.training.collators import Collator
from shardline.training.dataset import load
from shardline.training.decoder_inputs import DecoderInputs
from shardline.training.epoch_rows import EpochRows
from shardline.training.exporting import write_tokenizer
from shardline.training.loss import weighted_loss
from shardline.training.ranks import open_for_all_ranks
from shardline.training.windows import Wanted, Windows

_SETTINGS = {
    "remove_unused_columns": False,
    "train_sampling_strategy": "sequential",  # the dataset shuffles itself
    "dataloader_persistent_workers": False,  # they would stay in the first epoch
}
_TRL_SETTINGS = {
    "max_length": None,
    "packing": False,
    "eval_packing": False,
    "padding_free": False,
    "assistant_only_loss": False,  # the labels say what is trained
    "dataset_kwargs": {"skip_prepare_dataset": True},
}
_CONFIGS_FOR_PAIRS = ("DPOConfig", "RewardConfig", "CPOConfig", "ORPOConfig")


def for_trainer(
    uri: str | os.PathLike[str],
    args: Any,
    version: str = "latest",
    *,
    resample: bool = True,
    mix: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """The arguments of `Trainer(model, **...)` or `SFTTrainer(model, **...)`. Changes `args` where it must.

    For preference data, those of TRL's DPO, KTO or reward trainer, if `args` is its config.
    """
    opened = open_for_all_ranks(uri, version)
    _require_pairs_if_compared(opened, args)
    if opened.manifest.columns_of("untokenized") and hasattr(args, "dataset_num_proc"):
        return _for_own_batching(uri, opened, args)
    vars(args).update(_SETTINGS | (_TRL_SETTINGS if hasattr(args, "dataset_kwargs") else {}))
    world = args.world_size // (args.parallelism_config.non_data_parallel_size if args.parallelism_config else 1)
    rank_rows = args.train_batch_size // world if args.accelerator_config.split_batches else args.train_batch_size
    seed = args.seed if args.data_seed is None else args.data_seed
    multiple = getattr(args, "pad_to_multiple_of", None)
    steps: dict[str, Any] = {"version": opened.id, "seed": seed, "resample": resample}
    windows = Windows(opened, "train", Wanted(resample, mix))
    steps |= {"repeats of its sources": windows.repeats} if windows.repeats else {}
    steps["rows a step"] = rank_rows * world * args.gradient_accumulation_steps
    arguments: dict[str, Any] = {
        "args": args,
        "train_dataset": EpochRows(windows, seed, rank_rows, world, args.dataloader_drop_last),
        "data_collator": Collator.of(opened, multiple if isinstance(multiple, int) else 1),
        "processing_class": _tokenizer_of(opened),
        "callbacks": [SameData(steps, opened.manifest.tokenizer.vocabulary_size)],
    }
    if any(column.role == "targets" for column in opened.manifest.sequences):
        collator = DecoderInputs(arguments["data_collator"], required=bool(args.label_smoothing_factor))
        arguments["data_collator"] = collator
        arguments["callbacks"].append(collator)
    if "validation" in opened.manifest.splits:
        arguments["eval_dataset"] = load(uri, opened.id, split="validation")
    if opened.manifest.class_weights:
        arguments["compute_loss_func"] = weighted_loss(opened, resample)
    return arguments


def _require_pairs_if_compared(version: Version, args: Any) -> None:
    config = next((each.__name__ for each in type(args).__mro__ if each.__name__ in _CONFIGS_FOR_PAIRS), None)
    if config and all(column.name != "chosen" for column in version.manifest.columns_of("untokenized")):
        raise DatasetError(
            f"The trainer of {config} needs a chosen and a rejected answer in each row, and {version.manifest.name} "
            "has no such pairs. For answers with a true or false label, use KTOTrainer with a KTOConfig. "
            "For pairs, build with task.kind preference, task.chosen and task.rejected."
        )


def _for_own_batching(uri: str | os.PathLike[str], version: Version, args: Any) -> dict[str, Any]:
    """For trainers that map over a `Dataset` and collate it themselves."""
    args.max_length = None  # every row fits the version's, and a cut could leave a pair's sides equal
    splits, manifest = load(uri, version.id), version.manifest
    return {
        "args": args,
        "train_dataset": splits["train"],
        "eval_dataset": splits.get("validation"),
        "processing_class": _tokenizer_of(version),
        "callbacks": [SameData({"version": version.id}, manifest.tokenizer.vocabulary_size)],
    }


def _tokenizer_of(version: Version) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        write_tokenizer(version, Path(folder))
        return AutoTokenizer.from_pretrained(folder)


class SameData(TrainerCallback):
    """Refuses to resume on other data or steps, and to train a model with too few embeddings.

    `Trainer` resumes by counting steps, which leads to the right row only if the steps are the same.
    This is no `ExportableState`, which `Trainer` may replace with the checkpoint's own before they are compared.
    """

    def __init__(self, steps: dict[str, Any], vocabulary_size: int) -> None:
        self._steps, self._vocabulary_size = steps, vocabulary_size

    @override
    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if state.global_step and not args.ignore_data_skip:
            if not (saved := state.stateful_callbacks.get("shardline")):
                raise DatasetError(
                    "The checkpoint was made without for_trainer, in another order of rows, so rows would be skipped "
                    "or come twice. To go on from the start of its epoch, set ignore_data_skip=True."
                )
            if changed := [f"{name} {value!r}" for name, value in saved.items() if self._steps.get(name) != value]:
                raise DatasetError(
                    f"The checkpoint was made with {', '.join(changed)}, so rows would be skipped or come twice. "
                    "Resume with the same: for_trainer takes a version."
                )
        state.stateful_callbacks["shardline"] = self._steps
        config = getattr(others["model"], "config", None)
        size = getattr(config.get_text_config(), "vocab_size", None) if isinstance(config, PreTrainedConfig) else None
        if size and size < self._vocabulary_size:
            raise DatasetError(
                f"The model has {size:,} tokens, but the dataset's tokenizer has {self._vocabulary_size:,}. "
                f"Call model.resize_token_embeddings({self._vocabulary_size}), or use the tokenizer's own model."
            )
