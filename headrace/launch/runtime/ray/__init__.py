"""Internal: roles as Ray actors. No other folder imports Ray."""
