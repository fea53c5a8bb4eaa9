"""Internal: sizes a run, places its roles, and supervises them. Nothing else imports Ray."""
