"""Which texts are in an unwanted language, by py3langid's model."""

from shardline.cleaning.languages.verdicts import Languages

__all__ = ["Languages"]
