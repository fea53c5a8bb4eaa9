"""Internal: derives a graph, which acts without JAX, from a JAX function of weights and inputs."""
