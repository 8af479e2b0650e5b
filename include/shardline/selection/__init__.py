"""Pure functions from fingerprints to each row's fate, label ids and class weights."""
