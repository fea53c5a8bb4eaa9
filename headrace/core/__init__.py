"""Internal: the contracts between layers: specs, messages, roles, statuses and errors."""
