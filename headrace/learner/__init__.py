"""Internal: the learner, its prefetcher, and the ledger that ties it to the actors."""
