"""Tries whether a model keeps packed sequences apart. That depends on its layers, its kernels and how it is called."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from shardline.training.flattening import boundaries

_LENGTH, _TRIALS = 8, 3
# Both are shares of the size of a token's output.
_ROUNDING_IN_ONE_SHAPE = 1e-5
_MOST_ROUNDING = 0.25  # a trained model of 30 layers in bfloat16 shows 0.03
_NOISE_MARGIN = 5

BOUNDARY_NAMES = frozenset(boundaries(np.array([1])))
UNPACK = "build the dataset with `tokenizer.pack: false`"


class Call(NamedTuple):
    """What a model is told about a packed batch. By default, all that the collator gives."""

    boundary_names: frozenset[str] = BOUNDARY_NAMES
    use_cache: bool | None = False
    has_padding_mask: bool = False
    is_sliced: bool = False
    """Whether something cut the cumulative lengths short, as if they had one value a row."""


def check_packing(model: torch.nn.Module) -> None:
    """Raises `ValueError` unless this `transformers` model gives each packed example what it gives it alone."""
    check_call(model, Call())


def check_call(model: torch.nn.Module, call: Call) -> None:
    if _keeps_apart(model, call):
        return
    if call == Call() or not _keeps_apart(model, Call()):
        raise ValueError(
            f"This {model.config.model_type} model does not keep packed examples apart: "  # type: ignore[union-attr]
            f"its output for one depends on what is packed beside it. To use this model, {UNPACK}."
        )
    if call.is_sliced:
        raise ValueError(
            "This packed batch was cut up by rows on its way to the model, so its examples would not stay apart. "
            "To stream, use Trainer(model, **shardline.for_trainer(uri, args))."
        )
    raise ValueError(
        "Called in this way, the model does not keep packed examples apart. "
        "Pass it the whole batch and no attention mask, as in model(**batch)."
    )


def _keeps_apart(model: Any, call: Call) -> bool:
    """Runs one sequence alone, and between two others that are changed in turn."""
    # Special tokens, some of which call for an image, lie at either end of a vocabulary.
    size = model.config.get_text_config().vocab_size
    ids = np.random.default_rng(0).integers(size // 4, size // 2 + 1, (2 + _TRIALS, _LENGTH))
    watched, neighbour, *others = torch.tensor(ids, device=_device_of(model.get_input_embeddings()))

    def between(before: torch.Tensor, after: torch.Tensor, how: Call = call) -> torch.Tensor:
        row = torch.cat([before, watched, after])[None]
        return _token_outputs(model, input_ids=row, **_arguments(how, row))[_LENGTH : 2 * _LENGTH]

    with _undisturbed(model):
        alone = _token_outputs(model, input_ids=watched[None], use_cache=False)
        packed = between(neighbour, neighbour)
        unsliced = between(neighbour, neighbour, call._replace(is_sliced=False)) if call.is_sliced else packed
        from_before = torch.stack([_change(packed, between(other, neighbour)) for other in others])
        from_after = torch.stack([_change(packed, between(neighbour, other)) for other in others])
    if not alone.isfinite().all():  # broken with or without packing
        return True
    # A causal model cannot see what follows, so that change is rounding, as in a mixture of experts. Rounding comes
    # and goes, whereas even a faint leak reaches the first token every time.
    rounding = (_ROUNDING_IN_ONE_SHAPE + _NOISE_MARGIN * from_after.max()).clamp(max=_MOST_ROUNDING)
    return bool(
        from_before[:, 0].min() <= rounding
        and _change(unsliced, packed).min() <= rounding
        and _change(alone, packed).median() <= _MOST_ROUNDING
    )


def _device_of(embeddings: torch.nn.Module) -> torch.device:
    device = next(embeddings.parameters()).device
    return torch.device("cpu") if device.type == "meta" else device  # offloaded weights: hooks move the input


def _arguments(call: Call, row: torch.Tensor) -> dict[str, Any]:
    arguments = {
        name: torch.tensor(value, device=row.device) if isinstance(value, np.ndarray) else value
        for name, value in boundaries(np.full(row.numel() // _LENGTH, _LENGTH)).items()
        if name in call.boundary_names
    }
    if call.is_sliced:
        arguments |= {name: value[:1] for name, value in arguments.items() if isinstance(value, torch.Tensor)}
    if call.has_padding_mask:
        arguments["attention_mask"] = torch.ones_like(row)
    return arguments if call.use_cache is None else arguments | {"use_cache": call.use_cache}


def _token_outputs(model: torch.nn.Module, **arguments: Any) -> torch.Tensor:
    """Logits, or the hidden states of a model with no head."""
    outputs = model(**arguments)
    if isinstance(outputs, dict):
        outputs = [outputs["logits"]] if "logits" in outputs else list(outputs.values())
    return outputs[0][0].float()


def _change(before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
    """For each token, as a share of the spread of its outputs."""
    spread = (before - before.mean(-1, keepdim=True)).norm(dim=-1)
    return (after - before).norm(dim=-1) / spread.clamp(min=1e-12)


@contextmanager
def _undisturbed(model: torch.nn.Module) -> Iterator[None]:
    """No dropout, gradients or compiling, and the run goes on as if nothing had been tried."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:  # not `eval()`, on which some models swap kernels or merge adapters
            module.training = False
        with torch.no_grad(), torch.random.fork_rng(devices=[]), torch.compiler.set_stance("force_eager"):
            yield
    finally:
        for module in training:
            module.training = True
