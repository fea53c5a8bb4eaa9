"""Internal: compares a kernel with XLA."""
