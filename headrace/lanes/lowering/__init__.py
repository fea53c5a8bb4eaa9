"""Internal: from a jaxpr to the scalar IR."""
