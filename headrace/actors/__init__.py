"""Internal: the roles that step envs."""
