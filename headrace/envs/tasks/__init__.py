"""Internal: episodes over a raw env."""
