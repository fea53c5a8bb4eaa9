"""Internal: the built-in robot tasks."""
