"""What published versions hold a new build to: their splits, their days and their owner."""
