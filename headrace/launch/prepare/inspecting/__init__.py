"""Internal: loads the env and the agent before a run, to learn their shapes and refuse faults."""
