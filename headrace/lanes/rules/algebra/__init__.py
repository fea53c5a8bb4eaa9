"""Internal: rules for products and factorisations."""
