"""Internal: replay in host memory: the shards, an actor's writer and the learner's readers."""
