"""Internal: sinks of a run's events: the console, the logs, W&B and videos."""
