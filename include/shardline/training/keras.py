"""A thin adapter from the loader to `tf.data`."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import tensorflow as tf

from shardline.catalog.version import Version
from shardline.errors import DatasetError
from shardline.training.columns import batch_dtype
from shardline.training.loader import Loader


def tf_dataset(
    uri: str | os.PathLike[str], version: str = "latest", *, epochs: int = 1, take: int | None = None, **options: Any
) -> tf.data.Dataset:
    """Padded `(inputs, labels)` batches. Each pass is the next `epochs` epochs, up to `take` batches of each.

    `options` are those of `Loader`. The labels of a language model are not shifted. Data with none gives only inputs.
    """
    loader = Loader(uri, version, numpy=True, **options)
    manifest = loader.version.manifest
    if manifest.packed:
        raise DatasetError("Keras models would let attention cross packed examples. Build the dataset without pack.")
    specs = {}
    for column in manifest.model_columns:
        width = {"row": [], "label": [len(manifest.labels)]}.get(column.per, [None])
        specs[column.name] = tf.TensorSpec([None, *width], batch_dtype(column))
        if column.attention_mask:
            specs[column.attention_mask] = tf.TensorSpec([None, None], tf.int64)
    label, passes = manifest.label_column, 0

    def labels_apart(batch: dict[str, Any]) -> Any:
        return (batch, batch.pop(label.name)) if label else batch

    def batches() -> Iterator[Any]:
        nonlocal passes
        for _ in range(epochs):
            loader.set_epoch(passes)
            passes += 1
            yield from map(labels_apart, islice(loader, take))

    return tf.data.Dataset.from_generator(batches, output_signature=labels_apart(specs))


def keras_class_weight(version: Version, resample: bool = True) -> dict[int, float]:
    """For `model.fit(class_weight=...)`."""
    return dict(enumerate(version.class_weights(resample)))
