"""Internal: `headrace bench`."""
