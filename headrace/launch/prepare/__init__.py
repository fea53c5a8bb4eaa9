"""Internal: all that happens before a role starts."""
