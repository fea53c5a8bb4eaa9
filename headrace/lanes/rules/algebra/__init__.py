"""Internal: lowering rules for matrix products and factorisations."""
