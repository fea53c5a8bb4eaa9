"""Internal: acting without JAX."""
