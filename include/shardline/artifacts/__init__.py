"""What stages store and find again: the cache, its keys and descriptors, and the state of a run."""
