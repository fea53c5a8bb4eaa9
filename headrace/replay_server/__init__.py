"""Internal: replay in host memory, over shards. NumPy only."""
