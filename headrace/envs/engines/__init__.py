"""Internal: what steps a batch of envs."""
