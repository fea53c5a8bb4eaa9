"""Internal: the driver, which prepares a run, starts its roles and supervises them."""
