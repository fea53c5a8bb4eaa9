"""Internal: flags in, exit status out. Each command imports what it needs when it runs."""
