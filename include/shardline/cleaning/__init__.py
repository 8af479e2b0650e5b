"""From records to clean rows, rejects and fingerprints."""
