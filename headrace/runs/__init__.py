"""Internal: the run folder. Only the driver writes it. docs/run-folder.md gives the format."""
