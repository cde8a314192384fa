"""The files that a run writes, read as values that can be compared."""
