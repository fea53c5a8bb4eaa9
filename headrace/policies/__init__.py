"""Internal: runs a trained policy without JAX. It imports nothing else of Headrace."""
