"""Finds the model that a packed batch goes to, and has it checked before it can take a step.

Neither a collator nor a loader is ever shown the model. So from the making of a batch until a model trains on it, a
global PyTorch hook waits for a `transformers` model to be called. It is off while that model runs.
"""

import sys
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.hooks import RemovableHandle

from shardline.training.isolation import BOUNDARY_NAMES, UNPACK, Call, check_call

_lock = Lock()
_waiting: list[RemovableHandle] = []
_passed: WeakKeyDictionary[torch.nn.Module, set[tuple[Call, str | None]]] = WeakKeyDictionary()
_latest_batch: dict[str, Any] = {}


def expect(batch: dict[str, Any]) -> None:
    """Remembers the batch, to know it again if only a part of it reaches the model."""
    global _latest_batch
    _latest_batch = dict(batch)
    start()


def start() -> None:
    with _lock:
        if not _waiting:
            _waiting.append(register_module_forward_pre_hook(_before_any_module))


def stop() -> None:
    with _lock:
        if _waiting:
            _waiting.pop().remove()


def _before_any_module(module: torch.nn.Module, _: Any) -> None:
    if torch.compiler.is_compiling() or not (_splits_rows(module) or _is_model(module)):
        return
    stop()

    # A global hook is not given keyword arguments, so the model gets a hook of its own for this one call.
    def after(model: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> None:
        handle.remove()
        trains_apart = False
        try:
            if (call := _packed_call(model, args, kwargs)) is None:
                return
            if output is None:
                _explain(sys.exception())
                return
            _check_once(model, call)
            trains_apart = torch.is_grad_enabled()
        finally:
            if not trains_apart:
                start()

    handle = module.register_forward_hook(after, with_kwargs=True, always_call=True)


def _is_model(module: torch.nn.Module) -> bool:
    """By its interface, which wrappers for adapters, sharding and compiling pass on."""
    return hasattr(module, "get_input_embeddings") and hasattr(getattr(module, "config", None), "get_text_config")


def _splits_rows(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.nn.DataParallel) and len(module.device_ids) > 1


def _packed_call(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """None unless this is a packed batch, passed in a way that can be tried with other ids."""
    given = {name: value for name, value in kwargs.items() if value is not None}
    ids, mask, lengths = given.get("input_ids", *args[:1]), given.get("attention_mask"), given.get("cu_seq_lens_q")
    if not isinstance(ids, torch.Tensor) or len(args) > 1 or "past_key_values" in given:
        return None
    if mask is not None and getattr(mask, "ndim", None) != 2:  # the caller's own mask of who sees whom
        return None
    if not (given.keys() >= BOUNDARY_NAMES or (torch.is_grad_enabled() and _is_latest_batch(ids, given))):
        return None
    drops_cache = model.training and getattr(model, "is_activation_checkpointing", False)
    return Call(
        boundary_names=BOUNDARY_NAMES.intersection(given),
        use_cache=False if drops_cache else given.get("use_cache"),
        has_padding_mask=mask is not None,
        is_sliced=lengths is not None and len(lengths) < 2,
    )


def _is_latest_batch(ids: torch.Tensor, given: dict[str, Any]) -> bool:
    if not _latest_batch or ids.shape != _latest_batch["input_ids"].shape:
        return False
    # With position ids a lone example counts too, since the ranks of a sharded model must be checked together.
    if "position_ids" in given:
        return True
    return len(_latest_batch["cu_seq_lens_q"]) > 2 and torch.equal(ids.cpu(), _latest_batch["input_ids"])


def _check_once(model: Any, call: Call) -> None:
    if _splits_rows(model):
        raise ValueError(
            "A packed batch is one flat row, which DataParallel cannot share among GPUs. "
            "Start the job with torchrun, or name one GPU in CUDA_VISIBLE_DEVICES."
        )
    key = call, getattr(model.config, "_attn_implementation", None)
    if key not in (passed := _passed.setdefault(model, set())):
        check_call(model, call)
        passed.add(key)


def _explain(error: BaseException | None) -> None:
    """A model's own refusal names a missing kernel or an unknown argument, but not the other way out."""
    if isinstance(error, ValueError | TypeError):
        error.add_note(f"This batch holds packed examples. If the model cannot take those, {UNPACK}.")
