"""Ids and labels for texts that are trained on in parts."""

from shardline.kinds.masking.masker import Masker, trained_counts

__all__ = ["Masker", "trained_counts"]
