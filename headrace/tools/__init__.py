"""Internal: what the commands besides `train` do."""
