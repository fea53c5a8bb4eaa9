"""Internal: the driver's loop."""
