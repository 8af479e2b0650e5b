"""A thin adapter from the loader to `tf.data`."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import tensorflow as tf

from shardline.catalog.version import Version
from shardline.errors import DatasetError
from shardline.training.loader import Loader


def tf_dataset(
    uri: str | os.PathLike[str], version: str = "latest", *, epochs: int = 1, take: int | None = None, **options: Any
) -> tf.data.Dataset:
    """Padded `(inputs, labels)` batches. Each pass is the next `epochs` epochs, up to `take` batches of each.

    `options` are those of `Loader`. The labels of a language model are not shifted.
    """
    loader = Loader(uri, version, numpy=True, **options)
    manifest = loader.version.manifest
    if manifest.packed:
        raise DatasetError("Keras models would let attention cross packed examples. Build the dataset without pack.")
    passes = 0

    def batches() -> Iterator[tuple[Any, Any]]:
        nonlocal passes
        for _ in range(epochs):
            loader.set_epoch(passes)
            passes += 1
            for batch in islice(loader, take):
                labels = batch.pop("labels")
                yield batch, labels

    tokens = tf.TensorSpec([None, None], tf.int64)
    inputs = {"input_ids": tokens, "attention_mask": tokens} | {
        n: tokens for n in (each.name for each in manifest.columns) if n == "token_type_ids"
    }
    classes = len(loader.version.labels)
    label = tf.TensorSpec([None, classes], tf.float32) if manifest.multi_label else tf.TensorSpec([None], tf.int64)
    return tf.data.Dataset.from_generator(batches, output_signature=(inputs, label if classes else tokens))


def keras_class_weight(version: Version, resample: bool = True) -> dict[int, float]:
    """For `model.fit(class_weight=...)`."""
    return dict(enumerate(version.class_weights(resample)))
