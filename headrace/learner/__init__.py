"""Internal: the learner role. Only `updates`, `trainer` and `learner` import JAX."""
