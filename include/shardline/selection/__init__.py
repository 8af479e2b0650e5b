"""Pure functions from fingerprints to each row's fate."""
