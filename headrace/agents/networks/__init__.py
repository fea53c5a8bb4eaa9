"""Internal: the networks, in flax, and how a policy network becomes a policy that needs no JAX."""
