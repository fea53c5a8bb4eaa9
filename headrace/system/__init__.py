"""Internal: files, threads, clocks and processes."""
