"""Hashes and signatures of texts, by which `select` compares rows without reading them."""
