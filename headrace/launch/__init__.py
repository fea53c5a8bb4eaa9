"""Internal: sizes a run, places its roles, and supervises them. The only package that imports Ray."""
