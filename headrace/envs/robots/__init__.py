"""Internal: the built-in robot tasks, and where robot models are found."""
