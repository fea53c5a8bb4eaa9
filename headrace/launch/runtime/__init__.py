"""Internal: where roles run."""
