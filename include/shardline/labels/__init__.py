"""Class names, ids and weights."""
