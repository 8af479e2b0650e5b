"""A version as files that need no Shardline."""

import hashlib
import struct
import tempfile
from pathlib import Path

import numpy as np

from shardline.catalog.version import Version
from shardline.errors import AccessError, DatasetError
from shardline.storage.arrow_files import decode_table

_MEGATRON_MAGIC = b"MMIDIDX\x00\x00"
_MEGATRON_TYPES: dict[type, int] = {np.uint16: 8, np.int32: 4}


def export(version: Version, folder: Path, megatron: bool) -> None:
    """The folder appears whole or not at all, with the manifest, class weights and tokenizer beside the data."""
    if megatron and version.manifest.kind != "text":
        raise DatasetError(f"Megatron's format is for text, and version {version.id} is {version.manifest.kind}.")
    try:
        if folder.exists() and any(folder.iterdir()):
            raise AccessError(f"{folder} is not empty. Name a new folder.")
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.absolute().parent, prefix=".export-") as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            (_write_megatron if megatron else _write_datasets)(version, draft)
            _write_descriptions(version, draft)
            draft.replace(folder)
    except OSError as error:
        raise AccessError(f"Cannot write {folder}: {error.strerror or error}. Name another folder.") from error


def _write_descriptions(version: Version, folder: Path) -> None:
    manifest = version.manifest
    (folder / "manifest.json").write_bytes(manifest.to_bytes())
    if manifest.class_weights:
        (folder / "class_weights.json").write_bytes(manifest.class_weights.to_bytes())
    write_tokenizer(version, folder / "tokenizer")


def write_tokenizer(version: Version, folder: Path) -> None:
    manifest = version.manifest
    for name, digest in manifest.tokenizer.files.items():
        data = version.store.read(key := f"{manifest.tokenizer.folder}/{name}")
        if data is None or hashlib.sha256(data).hexdigest() != digest:
            raise DatasetError(
                f"{version.store.uri(key)} is missing, or is not the file that version {version.id} was built with. "
                "Delete it if it is there, and build again to restore it."
            )
        # Named chat templates are found only in their subfolder. No name may lead out of the export.
        path = Path(folder, *(part for part in name.split("/") if part != ".."))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def _write_datasets(version: Version, folder: Path) -> None:
    from shardline.training.dataset import load

    load(version.store.root, version.id).with_format(None).save_to_disk(folder)


def _write_megatron(version: Version, folder: Path) -> None:
    """Whole documents, however the shards cut or pack them."""
    dtype: type = np.uint16 if version.manifest.tokenizer.vocabulary_size < 65_500 else np.int32
    for split in version.manifest.splits:
        lengths = []
        with (folder / f"{split}.bin").open("wb") as data:
            for shard in version.shards(split):
                table = decode_table(version.read(shard)).combine_chunks()
                rows = table["input_ids"].chunk(0)
                ids = rows.flatten().to_numpy()
                packed = version.manifest.packed
                ends = np.cumsum(table["seq_lengths"].chunk(0).flatten() if packed else np.diff(rows.offsets))
                lengths.append(np.diff(ends[ids[ends - 1] == ids[-1]], prepend=0))  # a shard ends in the end token
                data.write(ids.astype(dtype).tobytes())
        sizes = np.concatenate(lengths)
        with (folder / f"{split}.idx").open("wb") as index:
            index.write(_MEGATRON_MAGIC + struct.pack("<QBQQ", 1, _MEGATRON_TYPES[dtype], len(sizes), len(sizes) + 1))
            index.write(sizes.astype("<i4").tobytes())
            index.write(((np.cumsum(sizes) - sizes) * np.dtype(dtype).itemsize).astype("<i8").tobytes())
            index.write(np.arange(len(sizes) + 1, dtype="<i8").tobytes())
