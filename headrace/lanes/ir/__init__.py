"""Internal: the scalar IR."""
