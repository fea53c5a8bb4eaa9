"""Internal: what the algorithms are built from."""
