"""Chooses the engine: the reference, a kernel on the CPU, or a kernel on the GPUs. Importing this starts no Numba."""

from importlib.util import find_spec
from logging import getLogger
from typing import TYPE_CHECKING

from shardline.errors import SpecError

if TYPE_CHECKING:
    from shardline.tokenization.encoder import Engine
    from shardline.tokenization.kernels.layout import Tables
    from shardline.tokenization.reference import Reference

KERNEL_WORTH_BYTES = 1 << 20
"""The reference is done with less text than this before a kernel could start."""
GPU_WORTH_BYTES_PER_CORE = 2 << 30
"""What one core's kernel gets through while CUDA starts and compiles."""


def kernel_tables(definition: str, reference: "Reference") -> "Tables":
    """Raises NoKernel, saying why, unless a kernel fits both the tokenizer and its framing."""
    from shardline.tokenization.encoder import template_of
    from shardline.tokenization.tables import tables_for

    template_of(reference)
    return tables_for(definition, reference.parsed)


def choose_engine(
    definition: str, reference: "Reference", device: str, text_bytes: int, cores: int, setting: str = "tokenizer.device"
) -> "Engine | None":
    """None stands for the reference. `setting` is what errors call the device."""
    from shardline.tokenization.cpu import CpuEngine
    from shardline.tokenization.tables import NoKernel

    if device == "cuda" and not gpu_count():
        raise SpecError(
            f"{setting} is cuda, but no GPU can be used here. Install Shardline with its gpu extra on a machine "
            "that has one, and check CUDA_VISIBLE_DEVICES; or set the device to auto."
        )
    if device != "cuda" and text_bytes < KERNEL_WORTH_BYTES:
        return None
    try:
        tables = kernel_tables(definition, reference)
    except NoKernel as refusal:
        if device == "cuda":
            raise SpecError(
                f"{setting} is cuda, but no kernel fits this tokenizer: {refusal}. Set the device to auto."
            ) from refusal
        getLogger("shardline").info(f"tokenize: by the reference, as no kernel fits this tokenizer: {refusal}")
        return None
    if device == "cuda" or (device == "auto" and _repays_a_gpu(reference, text_bytes, cores) and gpu_count()):
        from shardline.tokenization.gpu import GpuEngine

        return GpuEngine(tables)
    return CpuEngine(tables)


def _repays_a_gpu(reference: "Reference", text_bytes: int, cores: int) -> bool:
    # Chats and lists of words get their special tokens elsewhere. Chats that are not plain are rendered under the GIL,
    # so they need processes, and the GPUs are fed by threads. Of the words, only the distinct ones are encoded.
    return reference.framing.add_special_tokens and text_bytes >= GPU_WORTH_BYTES_PER_CORE * cores


def gpu_count() -> int:
    if find_spec("numba_cuda") is None:
        return 0

    from shardline.tokenization.gpu import visible_gpus

    return visible_gpus()
